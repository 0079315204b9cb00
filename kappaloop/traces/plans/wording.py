"""Telling a plan of work from a phone contract or a treatment, which are also called plans. The words are English."""

import re
from collections.abc import Sequence
from typing import NamedTuple

ITEM = re.compile(
    r"""\s*(?:[-*+\u2022\u2013]\s | \[[ xX-]\]\s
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
_CLINICAL_NOTE = re.compile(r"^[#* ]{0,8}(?:subjective|chief complaint|hpi|vitals|s)[* ]{0,3}(?::|$)", re.I | re.M)


class Wording(NamedTuple):
    """Of a plan's `items`, how many read as `work` to do, and how many of the others as `goods` or treatments."""

    items: int
    work: int
    goods: int

    @property
    def is_work(self) -> bool:
        return 2 * self.work >= self.items > 0 and not self.is_goods

    @property
    def is_goods(self) -> bool:
        return 2 * self.goods >= self.items and self.goods > self.work


def wording_of(plan: str) -> Wording:
    lines = [line for line in plan.split("\n") if line.strip()]
    items = _items(lines) or [lines[:1]]
    is_work = [any(map(_opens_with_work, item[:2])) for item in items]
    goods = sum(bool(_GOODS.search(" ".join(item))) for item, work in zip(items, is_work, strict=True) if not work)
    return Wording(len(items), sum(is_work), goods)


def is_clinical_note(text: str) -> bool:
    return bool(_CLINICAL_NOTE.search(text))


def is_prose(text: str) -> bool:
    """Whether text is more than a name, such as "Gold PPO". Some scripts have neither spaces nor capitals."""
    return sum(word[0].islower() for word in text.split()) >= 2 or sum(not c.isascii() for c in text[:40]) >= 8


def _items(lines: Sequence[str]) -> list[list[str]]:
    """The outermost items of a list, each with the lines under it."""
    items: list[list[str]] = []
    indent = None
    for line in lines:
        own_indent = len(line) - len(line.lstrip())
        if ITEM.match(line) and (indent is None or own_indent <= indent):
            indent = own_indent
            items.append([])
        if items:
            items[-1].append(line)
    return items


def _opens_with_work(line: str) -> bool:
    text = line[item.end() :] if (item := ITEM.match(line)) else line
    title, colon, rest = text[:200].partition(":")
    # "Order: R-12" names a fact, and "WebSurfer: search for it" gives work to another agent.
    clauses = [rest, title] if colon and len(title.split()) > 1 else [rest] if colon else [title]
    for clause in clauses:
        words = (word for word in _WORD.findall(clause.lower()) if word not in _LINKING_WORDS)
        verb = "" if clause.lstrip(" *")[:1].isdigit() else next(words, "")
        if verb in _WORK_VERBS or (next(words, "") in _DETERMINERS and not _NO_WORK_VERB.fullmatch(verb)):
            return True
    return any(given[1] in _WORK_VERBS for given in _GIVEN_TO_AN_AGENT.finditer(text[:80].lower()))
