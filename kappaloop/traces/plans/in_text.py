"""Plans in a model's own words: under a label, in tags, or as a list that opens the work."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Literal, NamedTuple

from kappaloop.traces.plans.in_data import plan_in_json
from kappaloop.traces.plans.lists import end_of_list, heading_level, is_title, item_number
from kappaloop.traces.plans.wording import ITEM, has_work, is_clinical_note, is_goods, is_prose, is_work

# How a plan is introduced: "My plan", "Plan", "Here is the plan", or with a title of its own, as in "Rollout Plan".
Lead = Literal["own", "plain", "offered", "titled"]

_LABEL = re.compile(
    r"""[ \t#*_]{0,12}(?:\d{1,2}[.)][ ])?[*_]{0,2}(?:[^\w\s]{1,2}[ ]|\[|/\*)?
    (?P<kind>(?:[\w'-]{1,20}[ ]){0,4}?)(?:re)?plan
    (?P<purpose>[ ](?:of|for|to)[ ][^:.!?]{1,100}?|ning|[ ]v?\d|[ ][B-D]|[ ]\([^)]{1,40}\))?
    (?:\]|\*/|[*_]{0,2})[ ]?(?:[:\uff1a][*_]{0,2}|\u2014?\s*$)""",
    re.IGNORECASE | re.VERBOSE,
)
# These are said of other plans too, so only a list of work under them counts.
_MENTION = re.compile(r"\b(?:(?:the|our|of) plan(?: is)?:|(?:adjust|revise|update|change) (?:my|the) plan[.:])", re.I)
_ONLY_A_PLAN = re.compile(r"(?:Plan:|#{1,6} Plan)\n((?:(?:\d{1,3}\.|-) .*+\n?)++)")
_ANNOUNCEMENT = re.compile(
    r"""\b(?:(?:here(?:'s|\u2019s|[ ]is)|below[ ]is|this[ ]is)[ ](?P<whose>my|the|a|an|our)|my)[ ]
    (?P<kind>(?:[\w-]{1,20},?[ ]){0,4}?)plan(?P<purpose>[ ](?:is|for|to|of|that|I|we)\b[^:]{0,120})?:[*_]{0,2}""",
    re.IGNORECASE | re.VERBOSE,
)
_KINDS_OF_WORK = """
    my our the a initial action execution proposed step-by-step high-level implementation new updated revised adjusted
    research work task investigation detailed overall brief short quick concise simple solution search analysis final
    game bullet-point structured
"""
_PLAIN_KINDS = frozenset(_KINDS_OF_WORK.split())
_NO_WORK = re.compile(
    r"\b(?:your|their|his|her)\b|\b(?:current|treatment|care|health|insurance|dental|medical|therapy|subscription|payment|billing"
    r"|pricing|phone|data|mobile|family|premium|basic|pro|free|gold|silver|unlimited|meal|diet|workout|fitness|study"
    r"|lesson|travel|trip|floor|business|savings|retirement|pension|repayment|query) $",
    re.IGNORECASE,
)
_INTENT = re.compile(
    r"\b(?:(?:I|we)(?:'ll|\u2019ll| will| need to| should| must| plan to| am going to|'m going to)|let me|let's"
    r"|steps?|approach|strategy|to-?do)\b",
    re.IGNORECASE,
)
_ASKS_THE_USER = re.compile(r"\b(?:you (?:can|should|need|will|may)|please|following (?:information|details))\b", re.I)
_NEXT_SECTION = re.compile(r"#{1,6} |\**[A-Z][\w ]{1,20}\**:")
_STEPS_TITLE = re.compile(r"[#* ]{0,9}(?:\w+ )?(?:steps|approach|tasks|actions|phases)[*:\s]*", re.IGNORECASE)
_LATER_STEP = re.compile(r"(?:Second|Third|Fourth|Fifth|Then|Next|After that|Finally|Lastly)\b")
_OPENING_TAG = re.compile(r"<plan(?:ning)?(?: [^<>]{1,100})?>", re.IGNORECASE)
_CLOSING_TAG = re.compile(r"</plan(?:ning)?>", re.IGNORECASE)
# A log that was taken from a console has the program's own warnings among the agent's words.
_PYTHON_WARNING = re.compile(r"\S{1,300}\.py:\d+: \w*Warning: ")
_MOST_LINES_BEFORE_LIST = 2


class Stated(NamedTuple):
    """Text that is presented as a plan. `is_list` is false for a sentence or a paragraph."""

    text: str
    lead: Lead
    is_list: bool


def stated_plan(text: str, task: str = "") -> Stated | None:
    """The plan that a text presents as one. What only repeats the `task` is the user's, and is passed over."""
    text = text.strip()
    if (simple := _ONLY_A_PLAN.fullmatch(text)) and simple[1] not in task:  # The commonest, and much quicker to read.
        return None if is_goods(simple[1]) else Stated(simple[1], "plain", True)
    if "{" in text:
        plan, is_named = plan_in_json(text)
        if plan:
            return Stated(plan, "plain" if is_named else "titled", bool(ITEM.match(plan)))
    if text.startswith("> "):
        text = text[2:].replace("\n> ", "\n")
    found = [*_tagged(text), *_labelled(text, task)] if "<" in text else _labelled(text, task)
    plans = [stated for stated in found if not is_goods(stated.text)]
    if not plans or is_clinical_note(text):
        return None
    return plans[0] if len(plans) == 1 else max(plans, key=lambda stated: (stated.is_list, has_work(stated.text)))


def opening_list(text: str) -> str:
    """A list of things to do that has no label: it starts the text, or the agent says that it will do them."""
    lines = text.strip().split("\n")
    index = 0
    introduction = ""
    while index < len(lines):
        if not ITEM.match(lines[index]):
            introduction = lines[index].strip() or introduction
            index += 1
            continue
        end = end_of_list(lines, index)
        is_meant = _INTENT.search(introduction) and not _ASKS_THE_USER.search(introduction)
        if is_meant or (index == 0 and item_number(lines[0]) in (1, None)):
            listed = "\n".join(lines[index:end]).strip()
            if (
                sum(bool(ITEM.match(line)) for line in lines[index:end]) > 1
                and is_work(listed)
                and not is_goods(listed)
            ):
                return listed
        index = end
        introduction = ""
    return ""


def _tagged(text: str) -> Iterator[Stated]:
    if (opening := _OPENING_TAG.search(text)) and (closing := _CLOSING_TAG.search(text, opening.end())):
        plan = _OPENING_TAG.split(text[: closing.start()])[-1].strip()
        if is_prose(plan) or ITEM.match(plan):
            yield Stated(plan, "own", is_list=True)


def _labelled(text: str, task: str) -> Iterator[Stated]:
    """What stands under each label. It ends at the next one, so each line is read once."""
    lines = text.split("\n")
    mentions = [index for index, line in enumerate(text.lower().split("\n")) if "plan" in line]
    leads = [(index, found) for index in mentions if (found := _lead_in(lines[index]))]
    if leads and "plan" in task.lower():
        users_lines = set(map(str.strip, task.split("\n")))
        leads = [each for each in leads if not users_lines.issuperset(map(str.strip, lines[each[0] : each[0] + 3]))]
    # A title inside a plan, such as "Backup plan", does not end it.
    if len(leads) > 1 and any(lead != "titled" for _, (lead, _) in leads):
        leads = [each for each in leads if each[1][0] != "titled"]
    if len(leads) > 1 and _has_several_parts(lines, leads[0][0], leads[0][1][1]):
        # After a preamble the steps follow the next label. ReWOO puts the label on each step.
        index, (lead, rest) = leads[0] if leads[0][1][1].strip() else leads[1]
        remainder = takewhile(lambda line: not _PYTHON_WARNING.match(line), [rest, *lines[index + 1 :]])
        yield Stated("\n".join(remainder).strip(), lead, is_list=True)
        return
    for (index, (lead, rest)), end in zip(leads, [*(index for index, _ in leads[1:]), len(lines)], strict=False):
        below = lines[index + 1 : end]
        if level := heading_level(lines[index]):
            # A heading of the same rank starts another section, unless it is a step.
            below = list(takewhile(lambda line: not 0 < heading_level(line) <= level or _is_step(line), below))
        section = "\n".join([rest, *below]).strip().split("\n")
        if stated := _under_label(section, lead, is_inline=bool(rest.strip())):
            yield stated


def _has_several_parts(lines: list[str], index: int, rest: str) -> bool:
    """Whether a text that opens with the label is all plan, though what comes next is no list."""
    following = [line for line in lines[1:6] if line.strip()]
    if index or not following or any(map(ITEM.match, following[:2])):
        return False
    return (
        following[0].startswith("#E")
        if rest.strip()
        else following[0].rstrip().endswith(":") and not is_title(following[0])
    )


def _is_step(line: str) -> bool:
    item = ITEM.match(line)
    return bool(item and item["named"])


def _lead_in(line: str) -> tuple[Lead, str] | None:
    """How a line introduces a plan, if it does, and the rest of the line."""
    if ":" in line and (found := _ANNOUNCEMENT.search(line)):
        is_own = (found["whose"] or "my").lower() == "my"
        lead: Lead = "own" if is_own else "offered"
    elif found := _LABEL.match(line):
        kind = set(found["kind"].lower().split())
        lead = "own" if "my" in kind else "plain" if kind <= _PLAIN_KINDS else "titled"
        is_marked = is_title(line) or found[0].rstrip("*_\r").endswith((":", "/"))
        is_an_item = ITEM.match(line) and not heading_level(line)
        if (lead == "titled" or found["purpose"]) and (is_an_item or not is_marked):
            return None
        lead = "titled" if (found["purpose"] or "").lower() in ("ning", " b", " c", " d") else lead
    elif found := _MENTION.search(line):
        return "titled", line[found.end() :]
    else:
        return None
    is_for_the_user = lead != "own" and re.search(r"\bfor (you|your)\b", found["purpose"] or "")
    if _NO_WORK.search(found["kind"]):
        return None
    return "titled" if is_for_the_user and lead == "plain" else lead, line[found.end() :]


def _under_label(lines: list[str], lead: Lead, *, is_inline: bool) -> Stated | None:
    start = next((index for index, line in enumerate(lines) if ITEM.match(line)), None)
    before = [line for line in lines[:start] if line.strip()]
    # A goal or an overview may come first, if the steps then have a title of their own.
    steps_title = next((index for index, line in enumerate(lines) if _STEPS_TITLE.fullmatch(line)), None)
    if steps_title is not None and not is_inline and (start is None or _NEXT_SECTION.match(lines[0])):
        start = next((index for index in range(steps_title, len(lines)) if ITEM.match(lines[index])), None)
    elif len(before) > _MOST_LINES_BEFORE_LIST or any(
        _NEXT_SECTION.match(line) and (is_inline or not is_title(line)) for line in before
    ):
        start = None
    if start is not None:
        end = end_of_list(lines, start, is_grouped=steps_title is None and any(map(is_title, before)))
        return Stated("\n".join(lines[:end]).strip(), lead, is_list=True)
    paragraph = "\n".join(lines[: _end_of_prose(lines)]).strip()
    # "Plan: Gold PPO" names a product, Terraform's plan is a count, and a colon only introduces something.
    is_plan = is_prose(paragraph) and not paragraph[0].isdigit() and not paragraph.endswith(":")
    return Stated(paragraph, lead, is_list=False) if is_plan else None


def _end_of_prose(lines: list[str]) -> int:
    for index in range(1, len(lines)):
        following = lines[index + 1] if index + 1 < len(lines) else ""
        if _NEXT_SECTION.match(lines[index]) or not (lines[index].strip() or _LATER_STEP.match(following)):
            return index
    return len(lines)
