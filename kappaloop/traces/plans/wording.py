"""Telling a plan of work from a phone contract or a treatment, which are also called plans. The words are English."""

import re
from collections.abc import Sequence

ITEM = re.compile(
    r"""\s*(?:[-*+\u2022\u2013]\s | \[[ xX-]\]\s | \d\ufe0f?\u20e3
    | (?:\#{1,6}[ ])?[*_]{0,2}
      (?:(?:step|phase|stage|part|task)[ ](?P<named>\d{1,3})\b[.):]? | (?P<number>\d{1,3})[.):])[*_]{0,2}(?:\s|$))""",
    re.IGNORECASE | re.VERBOSE,
)

# What an agent does. What a patient or a traveller does, such as "take", "rest" or "visit", is left out.
_VERBS = """
    access add adjust aggregate analyse analyze answer apply arrange ask assemble assess assign authenticate book break
    browse build calculate call cancel capture categorize change check choose clarify classify clean click clone collect
    combine commit compare compile complete compose compute conclude conduct configure confirm connect consider
    construct consult convert copy count create cross-check cross-reference debug decide decode decrypt deduce define
    delegate delete deliver deploy derive describe design detect determine develop diagnose document double-check
    download draft edit ensure enumerate establish estimate evaluate examine execute explain explore export extract
    fetch figure fill filter finalize find fix format formulate gather generate get go grep handle identify implement
    import initialize initiate inspect install instruct integrate interpret investigate invoke isolate issue iterate
    launch list load locate log look loop make map match measure merge migrate model modify move navigate normalize note
    notify obtain open order organize outline output parse pay perform pick plot prepare preprocess present print
    process produce propose provide publish pull push query rank re-read re-run read rebuild recall recap recognize
    recommend record refactor refine refund register remove rename renew replace reply report reproduce request rerun
    research resolve respond restate retrieve retry return review rewrite round run save scan scrape scroll search
    select send set share show simulate solve sort split store submit subtract suggest sum summarise summarize
    synthesize task tell test trace transcribe transform translate try understand update upload use utilize validate
    verify view write
"""
_WORK_VERBS = frozenset(_VERBS.split())
# Any other word that takes an object, as in "Waive the fee", is a verb too.
_DETERMINERS = frozenset({"the", "a", "an", "each", "every", "it", "them"})
_NO_WORK_VERB = re.compile(
    r".{0,2}|\w+(s|ed|ing|ly)|for|with|from|all|once|twice|only|what|when|where|which|how|after|before|because|that"
    r"|take|start|continue|stop|avoid|refer|prescribe|increase|reduce|rest|monitor|visit|eat|drink|enjoy|keep"
)
_LINKING_WORDS = frozenset(
    {"first", "then", "next", "finally", "lastly", "now", "also", "similarly", "carefully", "to", "and", "will"}
    | {"i", "we", "ll", "need", "should", "must", "let", "me", "s"}
)
_FIRST_WORD = re.compile(r"\n(?:\d+\. |- )?([a-z]+) ")
_WORD = re.compile(r"[a-z]+(?:-[a-z]+)?")
_GIVEN_TO_AN_AGENT = re.compile(r"(?<!you) (?:will|should) (?:then )?([a-z-]+)")
_PRODUCT = r"""[$\u20ac\u00a3]\s?\d | \d\s?[GMT]B\b | /\s?mo(?:nth)?\b | \bper\s(?:month|year|seat|user)\b
    | \b(?:unlimited|monthly|annual|renew\w*|billing|billed|subscription|premium|tier|seats?|price|quantity|deductible
          |copay|coverage|roaming|trial)\b"""
_TREATMENT = r"""\d\s?(?:mg|mcg|ml|units)\b | \bfollow[\s-]up\b | \bin\s\d+\s(?:days|weeks|months)\b
    | \b(?:daily|nightly|tablets?|doses?|prescri\w+|therapy|physiotherapy|symptoms?|fluids|refer(?:ral)?|clinic|patient
          |antibiotics?|medications?|diet|reps|breakfast|dinner)\b"""
_GOODS = re.compile(f"{_PRODUCT}|{_TREATMENT}", re.IGNORECASE | re.VERBOSE)
# A clinical note has these sections before its plan.
_CLINICAL_NOTE = re.compile(r"\n[#* ]{0,8}(?:subjective|chief complaint|hpi|vitals|s)[* ]{0,3}(?::|$)", re.I | re.M)


def is_work(plan: str) -> bool:
    """Whether at least half of a plan's items read as something to do."""
    items = _items(plan)
    return 2 * sum(map(_is_work_item, items)) >= len(items) > 0


def has_work(plan: str) -> bool:
    return any(map(_is_work_item, _items(plan)))


def is_goods(plan: str) -> bool:
    """Whether at least half of a plan's items describe a product or a treatment, and fewer are work."""
    # Most real plans show it in their first words, which is far quicker to see.
    if 2 * sum(map(_WORK_VERBS.__contains__, _FIRST_WORD.findall(f"\n{plan.lower()}"))) > plan.count("\n"):
        return False
    items = _items(plan)
    others = [item for item in items if not _is_work_item(item)]
    goods = sum(bool(_GOODS.search(" ".join(item))) for item in others)
    return 2 * goods >= len(items) and goods > len(items) - len(others)


def is_clinical_note(text: str) -> bool:
    return bool(_CLINICAL_NOTE.search(f"\n{text}"))


def is_prose(text: str) -> bool:
    """Whether text is more than a name, such as "Gold PPO". Some scripts have neither spaces nor capitals."""
    return sum(word[0].islower() for word in text.split()) >= 2 or sum(not c.isascii() for c in text[:40]) >= 8


def _items(plan: str) -> list[list[str]]:
    """The outermost items of a list, each with the lines under it. Text with no list is one item."""
    lines = [line for line in plan.split("\n") if line.strip()]
    items: list[list[str]] = []
    indent = None
    for line in lines:
        own_indent = len(line) - len(line.lstrip())
        if ITEM.match(line) and (indent is None or own_indent <= indent):
            indent = own_indent
            items.append([])
        if items:
            items[-1].append(line)
    return items or [lines]


def _is_work_item(lines: Sequence[str]) -> bool:
    return any(map(_opens_with_work, lines[:2]))


def _opens_with_work(line: str) -> bool:
    text = line[item.end() :] if (item := ITEM.match(line)) else line
    title, colon, rest = text[:200].partition(":")
    # "Order: R-12" names a fact, and "WebSurfer: search for it" gives work to another agent.
    clauses = [rest, title] if colon and len(title.split()) > 1 else [rest] if colon else [title]
    for clause in clauses:
        words = (word for word in _WORD.findall(clause.lower()) if word not in _LINKING_WORDS)
        verb = "" if clause.lstrip(" *")[:1].isdigit() else next(words, "")
        stem = verb.removesuffix("ing")
        if not _WORK_VERBS.isdisjoint((stem, f"{stem}e", stem[:-1]) if stem != verb else (verb,)) or (
            next(words, "") in _DETERMINERS and not _NO_WORK_VERB.fullmatch(verb)
        ):
            return True
    return any(given[1] in _WORK_VERBS for given in _GIVEN_TO_AN_AGENT.finditer(text[:80].lower()))
