"""Putting a sweep's verdicts on the traces that they are about, on the platform that those came from."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal, NamedTuple

from kappaloop.core.digest import digest
from kappaloop.core.errors import PlatformError
from kappaloop.core.progress import OnStatus
from kappaloop.core.redaction import Redactor
from kappaloop.core.verdict import Verdict
from kappaloop.files.spool import batches
from kappaloop.platforms.address import Address
from kappaloop.platforms.base import Platform, connect
from kappaloop.platforms.scores import STAMP, Listed, Posting, Score
from kappaloop.store.store import open_store
from kappaloop.traces.pulling import Origin
from kappaloop.workflows.saved_judge.rule import DecisionRule, for_rates
from kappaloop.workflows.saved_judge.saved import SavedJudge, saved_judges
from kappaloop.workflows.sweep.questions import Questions
from kappaloop.workflows.sweep.result import WrittenBack
from kappaloop.workflows.workspace import Workspace

Count = Literal["written", "unchanged", "removed", "no_score"]


class _Judged(NamedTuple):
    trace: Listed
    verdicts: Sequence[Verdict]


@dataclass(frozen=True)
class _Wording:
    """`judges` has the judge of each verdict, by its fingerprint."""

    judges: Mapping[str, SavedJudge]
    patterns: Sequence[str]

    def posting(self, trace: Listed, verdict: Verdict) -> Posting | None:
        """None for a verdict that has no score."""
        if (score := for_rates(verdict).score) is None:
            return None
        judge = self.judges[verdict.fingerprint]
        passed = verdict.passed if judge.rule.panel else judge.rule.leans_to_pass(verdict)
        outcome: Literal["pass", "fail", "unsure"] = "unsure" if passed is None else "pass" if passed else "fail"
        reason = Redactor(self.patterns).text(verdict.reason)
        metadata = {
            "outcome": outcome,
            "model": judge.rule.variant,
            "version": judge.fingerprint,
            "standing": judge.standing.status,
            "uses": ", ".join(judge.standing.uses) or "none",
        }
        metadata[STAMP] = digest([score, reason, metadata])[:12]
        return Posting(
            trace=trace,
            name=judge.name,
            model=judge.rule.variant,
            score=float(score),
            outcome=outcome,
            reason=reason,
            metadata=metadata,
        )


def write_back(
    workspace: Workspace,
    questions: Questions,
    verdicts: Iterable[Verdict],
    origins: Mapping[str, Origin],
    on_status: OnStatus,
) -> WrittenBack:
    """Leave one score on each trace for each judge and model, and write only what differs from what is there.

    `verdicts` come trace by trace. Where one has no score, an earlier score of that judge and model is removed.
    """
    wording = _wording(workspace, questions)
    counts = Counter[Count]()
    failure = None
    try:
        with ExitStack() as opened:
            platforms: dict[Address, Platform] = {}
            for address, judged in _by_address(verdicts, origins):
                if address not in platforms:
                    platforms[address] = opened.enter_context(closing(connect(address)))
                for page in batches(judged, platforms[address].page_size):
                    counts += _write_page(platforms[address], page, wording)
                    on_status(f"Writing to {address}: {counts.total():,} verdicts so far")
    except PlatformError as error:
        failure = str(error)
    return WrittenBack(counts["written"], counts["unchanged"], counts["removed"], counts["no_score"], failure)


def _wording(workspace: Workspace, questions: Questions) -> _Wording:
    """A swept judge that a calibration file holds goes by that file's threshold, and has its uses."""
    with open_store(workspace.store_path) as store:
        in_files = [judge for judge in saved_judges(workspace, store)[0].values() if judge.calibration]
        patterns = workspace.redactions([*store.current_judges(), *questions.judges])
    uncalibrated = [SavedJudge(DecisionRule((judge,))) for judge in questions.judges]
    judges = {judge.fingerprint: judge for judge in (*uncalibrated, *in_files, *questions.saved)}
    return _Wording(judges, patterns)


def _by_address(
    verdicts: Iterable[Verdict], origins: Mapping[str, Origin]
) -> Iterator[tuple[Address, Iterator[_Judged]]]:
    """A swapped or repeated asking measures the judge, and is no second verdict on the run."""
    wanted = (each for each in verdicts if (each.order, each.repeat) == ("original", 0) and each.trace_id in origins)
    for address, own in groupby(wanted, key=lambda verdict: origins[verdict.trace_id].address):
        by_trace = groupby(own, key=lambda verdict: verdict.trace_id)
        yield address, (_Judged(origins[name].listed, list(on_trace)) for name, on_trace in by_trace)


def _write_page(platform: Platform, page: Sequence[_Judged], wording: _Wording) -> Counter[Count]:
    standing = defaultdict[tuple[str, str, object], list[Score]](list)
    for score in sorted(platform.scores([each.trace for each in page]), key=lambda score: score.created_at):
        if score.is_ours:
            standing[score.trace.id, score.name, score.metadata.get("model")].append(score)
    counts = Counter[Count]()
    postings, outdated = list[Posting](), list[Score]()
    for trace, verdicts in page:
        for verdict in verdicts:
            earlier = standing.pop((trace.id, verdict.judge, wording.judges[verdict.fingerprint].rule.variant), [])
            posting = wording.posting(trace, verdict)
            # Two sweeps at once, or a request that was sent again, can have left more than one.
            outdated += earlier[1:] if posting else earlier
            if posting is None:
                counts["no_score"] += 1
            elif not earlier:
                postings.append(posting)
            elif earlier[0].metadata[STAMP] == posting.metadata[STAMP]:
                counts["unchanged"] += 1
            else:
                metadata = {**posting.metadata, "first_written_at": f"{earlier[0].first_written_at:.3f}"}
                postings.append(replace(posting, metadata=metadata, replaces=earlier[0]))
    if postings:
        platform.put(postings)
    if outdated:
        platform.delete(outdated)
    counts["written"], counts["removed"] = len(postings), len(outdated)
    return counts
