"""The judged runs, with the reasons for which judges failed them, and the kinds that are stored for those."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from kappaloop.core.redaction import Redactor
from kappaloop.core.verdict import Verdict
from kappaloop.files.spool import batches
from kappaloop.judges.job import NO_REASON
from kappaloop.judges.kind_sorting import KindJob, Sorter
from kappaloop.store.store import Store, TraceEntry
from kappaloop.workflows.browse.judges import Bench, Opinion, opinions_on
from kappaloop.workflows.kinds.listed import KindList, read_list
from kappaloop.workflows.workspace import Workspace

_RUNS_AT_ONCE = 250


class JudgedRun(NamedTuple):
    """A run is undecided if no judge fails it, and one is in error, is unsure or has no verdict."""

    entry: TraceEntry
    outcome: Literal["passed", "failed", "undecided"]
    reasons: Sequence[str] = ()

    def job(self, sorter: Sorter) -> KindJob:
        return sorter.job(self.entry.id, self.entry.hash, self.reasons)


class Assignment(NamedTuple):
    """The kind that a model gave a run, and its sentence on what went wrong."""

    kind: str
    reason: str


def kinds_of(workspace: Workspace, store: Store, ids: Iterable[str] | None = None) -> dict[str, Assignment]:
    """The kind of each failed run that has one under today's kinds.yaml, by id. This calls no model."""
    if (listed := read_list(workspace)) is None:
        return {}
    return kinds_under(listed, store, Bench.of(workspace, store), ids)


def kinds_under(listed: KindList, store: Store, bench: Bench, ids: Iterable[str] | None) -> dict[str, Assignment]:
    sorter = Sorter(listed.model, listed.kinds)
    explained = [run for run in judged_runs(store, bench, listed.judges, ids) if run.reasons]
    return assignments_in(stored_answers(store, sorter, explained), sorter, bench.redact)


def assignments_in(answers: Mapping[str, Verdict], sorter: Sorter, redact: Sequence[str]) -> dict[str, Assignment]:
    return {
        run: Assignment(kind, Redactor(redact).text(each.reason))
        for run, each in answers.items()
        if (kind := sorter.kind_in(each))
    }


def stored_answers(store: Store, sorter: Sorter, failed: Sequence[JudgedRun]) -> dict[str, Verdict]:
    keys = {run.entry.id: run.job(sorter).key for run in failed}
    found = store.find_verdicts(keys.values())
    return {run: found[key] for run, key in keys.items() if key in found}


def judged_runs(
    store: Store, bench: Bench, names: Sequence[str], ids: Iterable[str] | None = None
) -> Iterator[JudgedRun]:
    """The runs to which one of these judges applies. Their reasons are redacted."""
    judges = bench.deciding(names)
    expected = {judge.name for judge in judges}
    for batch in batches(store.stream_entries(ids=ids), _RUNS_AT_ONCE):
        for entry, opinions in zip(batch, opinions_on(batch, judges, store), strict=True):
            outcomes = {opinion.outcome for opinion in opinions}
            if "fail" in outcomes:
                redactor = Redactor(bench.redact)
                reasons = (_reason_of(each.redacted(redactor)) for each in opinions if each.outcome == "fail")
                yield JudgedRun(entry, "failed", sorted(set(filter(None, reasons))))
            elif outcomes - {"not_applicable"}:
                is_whole = {each.judge.name for each in opinions} == expected and not outcomes & {"error", "unsure"}
                yield JudgedRun(entry, "passed" if is_whole else "undecided")


def _reason_of(opinion: Opinion) -> str:
    """The decisive step comes first, since a long reason loses its end."""
    verdict = opinion.verdict
    if all(member.settings.score_only for member in opinion.judge.rule.members):
        return ""
    wrong = [each for each in verdict.steps if not each.correct]
    parts = [
        *(f"The decisive fault: {each.reason}" for each in wrong if each.step == verdict.decisive_step),
        verdict.reason.replace(NO_REASON, ""),
        *(f"Step {each.step}: {each.reason}" for each in wrong if each.step != verdict.decisive_step),
        *(
            f"Call {each.call}: {each.reason}"
            for each in verdict.calls
            if not each.correct and each.reason not in verdict.reason
        ),
    ]
    text = " ".join(parts).strip()
    return text and f"The judge of {opinion.judge.name}: {text}"
