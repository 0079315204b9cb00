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
    r"""[ \t#*_]{0,12}(?:\d{1,2}[.)][ ])?[*_]{0,2}(?:[^\w\s]{1,2}[ ])?
    (?P<kind>(?:[\w'-]{1,20}[ ]){0,4}?)plan(?P<purpose>[ ](?:of|for|to)[ ][^:.!?]{1,100}?)?
    [*_]{0,2}[ ]?(?::[*_]{0,2}|[ ]*$)""",
    re.IGNORECASE | re.VERBOSE,
)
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
    r"\b(your|their|his|her|current|treatment|care|health|insurance|dental|medical|therapy|subscription|payment|billing"
    r"|pricing|phone|data|mobile|family|premium|basic|pro|free|gold|silver|unlimited|meal|diet|workout|fitness|study"
    r"|lesson|travel|trip|floor|business|savings|retirement|pension|repayment|query)\b",
    re.IGNORECASE,
)
_INTENT = re.compile(
    r"\b(?:(?:I|we)(?:'ll|\u2019ll| will| need to| should| must| plan to| am going to|'m going to)|let me|let's"
    r"|steps?|approach|strategy|to-?do)\b",
    re.IGNORECASE,
)
_ASKS_THE_USER = re.compile(r"\b(?:you (?:can|should|need|will|may)|please|following (?:information|details))\b", re.I)
_NEXT_SECTION = re.compile(r"#{1,6} |\**[A-Z][\w ]{1,20}\**:")
_OPENING_TAG = re.compile(r"<plan>", re.IGNORECASE)
_CLOSING_TAG = re.compile(r"</plan>", re.IGNORECASE)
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
    if text.startswith(("{", "```")) and (plan := plan_in_json(text)):
        return Stated(plan, "plain", bool(ITEM.match(plan)))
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
        if is_meant or (index == 0 and item_number(lines[0]) == 1):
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
    is_after_preamble = False
    for (index, (lead, rest)), end in zip(leads, [*(index for index, _ in leads[1:]), len(lines)], strict=False):
        if is_after_preamble:
            remainder = takewhile(lambda line: not _PYTHON_WARNING.match(line), [rest, *lines[index + 1 :]])
            yield Stated("\n".join(remainder).strip(), lead, is_list=True)
            return
        below = lines[index + 1 : end]
        if level := heading_level(lines[index]):
            # A heading of the same rank starts another section, unless it is a step.
            below = list(takewhile(lambda line: not 0 < heading_level(line) <= level or _is_step(line), below))
        section = "\n".join([rest, *below]).strip().split("\n")
        if stated := _under_label(section, lead, is_inline=bool(rest.strip())):
            yield stated
        # A text that opens with the label and then restates the task is all plan. Its steps follow the next label.
        is_after_preamble = index == 0 and not stated and section[0].rstrip().endswith(":")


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
        is_marked = is_title(line) or found[0].rstrip("*_").endswith(":")
        is_an_item = ITEM.match(line) and not heading_level(line)
        if (lead == "titled" or found["purpose"]) and (is_an_item or not is_marked):
            return None
    else:
        return None
    is_for_the_user = lead != "own" and re.search(r"\bfor (you|your)\b", found["purpose"] or "")
    if _NO_WORK.search(found["kind"]):
        return None
    return "titled" if is_for_the_user and lead == "plain" else lead, line[found.end() :]


def _under_label(lines: list[str], lead: Lead, *, is_inline: bool) -> Stated | None:
    before: list[str] = []
    for index, line in enumerate(lines):
        if ITEM.match(line):
            end = end_of_list(lines, index, is_grouped=any(map(is_title, before)))
            return Stated("\n".join(lines[:end]).strip(), lead, is_list=True)
        if line.strip():
            before.append(line)
            starts_section = _NEXT_SECTION.match(line) and (is_inline or not is_title(line))
            if starts_section or len(before) > _MOST_LINES_BEFORE_LIST:
                break
    ends = (i for i in range(1, len(lines)) if not lines[i].strip() or _NEXT_SECTION.match(lines[i]))
    paragraph = "\n".join(lines[: next(ends, None)]).strip()
    # "Plan: Gold PPO" names a product, and a line that ends in a colon only introduces something.
    return Stated(paragraph, lead, is_list=False) if is_prose(paragraph) and not paragraph.endswith(":") else None
