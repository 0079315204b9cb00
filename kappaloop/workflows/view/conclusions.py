"""The sentence with which each page of runs opens."""

from collections import defaultdict
from itertools import zip_longest

from kappaloop.core.trace import ToolCall
from kappaloop.display.text import in_words
from kappaloop.workflows.browse.filters import RunFilter
from kappaloop.workflows.browse.judges import Opinion, deciding_among, gravest
from kappaloop.workflows.browse.listing import Counts
from kappaloop.workflows.browse.run import ShownRun

_SAID = {"fail": "failed by", "error": "in error for", "unsure": "left undecided by", "pass": "passed by"}


def list_conclusion(wanted: RunFilter, counts: Counts, *, reveal: bool) -> str:
    among = ", in the development half of the labels" if wanted.needs_labels and not reveal else ""
    return f"{_counted(wanted, counts)}{among}."


def _counted(wanted: RunFilter, counts: Counts) -> str:
    """How many of the matching runs fail. After a filter on the outcome that is known, so it says how many match."""
    total, outcomes = counts.outcomes.total(), counts.outcomes
    runs = "1 run" if total == 1 else f"{total:,} runs"
    if not total:
        return "No run matches"
    if wanted.failed or wanted.passed or wanted.errors or wanted.disagree:
        return f"{'' if counts.is_exact else 'At least '}{runs} {_matching(wanted, total)}"
    others = {
        "undecided": outcomes["error"] + outcomes["unsure"],
        "not scored": outcomes["not_applicable"] + outcomes[None],
    }
    if others["not scored"] == total:
        return f"No judge has scored {'the' if counts.is_exact else 'the first'} {runs} here"
    parts = [f"{outcomes['fail']:,} failed", f"{outcomes['pass']:,} passed"]
    parts += [f"{count:,} {'is' if count == 1 else 'are'} {word}" for word, count in others.items() if count]
    return f"Of {'' if counts.is_exact else 'the first '}{runs}, {in_words(parts)}"


def run_conclusion(run: ShownRun) -> str:
    """A judge's models are named only where they differ."""
    opinions = _deciding(run)
    names = defaultdict[str, list[str]](list)
    for each in opinions:
        is_split = any(other.judge.name == each.judge.name and other.outcome != each.outcome for other in opinions)
        names[each.outcome].append(each.judge.name + (f" ({each.judge.rule.variant})" if is_split else ""))
    said = [
        f"{words} {in_words(list(dict.fromkeys(names[outcome])))}" for outcome, words in _SAID.items() if names[outcome]
    ]
    return f"This run is {'; '.join(said)}." if said else "No judge has scored this run."


def pair_conclusion(left: ShownRun, right: ShownRun) -> str:
    """Which of two runs fails, and the first call at which they part."""
    words = {"fail": "failed", "pass": "passed", "error": "went undecided", "unsure": "went undecided"}
    first, second = (words.get(gravest(_deciding(run)) or "", "got no score") for run in (left, right))
    outcome = f"Both runs {first}" if first == second else f"{left.trace.id} {first} and {right.trace.id} {second}"
    pairs = enumerate(zip_longest(*(map(_asked, run.trace.calls) for run in (left, right))), start=1)
    parting = next((number for number, (one, other) in pairs if one != other), None)
    if parting:
        return f"{outcome}; their tool calls first differ at call {parting}."
    return f"{outcome}; they make the same tool calls." if left.trace.calls else f"{outcome}."


def _matching(wanted: RunFilter, total: int) -> str:
    if wanted.disagree:
        return "got one answer from a judge and another from people"
    if wanted.errors:
        return f"{'has' if total == 1 else 'have'} a verdict in error"
    by_people = {True: ", and passed by people", False: ", and failed by people", None: ""}[wanted.people_passed]
    judge = in_words(wanted.judges) if wanted.judges else "a judge"
    return f"{'is' if total == 1 else 'are'} {'failed' if wanted.failed else 'passed'} by {judge}{by_people}"


def _deciding(run: ShownRun) -> list[Opinion]:
    """The verdicts that the list goes by."""
    deciding = {judge.fingerprint for judge in deciding_among([each.judge for each in run.opinions])}
    return [each for each in run.opinions if each.judge.fingerprint in deciding]


def _asked(call: ToolCall) -> tuple[str, object]:
    return call.name, call.arguments
