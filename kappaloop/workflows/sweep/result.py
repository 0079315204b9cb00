"""What a sweep found, gathered one verdict at a time."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, Self, get_args

from kappaloop.core.verdict import Status, Tally, Usage, Verdict
from kappaloop.core.verdict_notes import kind_of_note
from kappaloop.files.text import replacing
from kappaloop.workflows.sweep.survey import SweepInput

_ERRORS_KEPT = 3
_LINES_NAMED = 10
LineProblem = Literal["unknown", "repeated", "stale", "failed", "incomplete"]
_SHORTENED = "the trace was shortened, with each cut marked"

# Takes a sweep's verdicts, which may be too many to hold in memory.
Sink = Callable[[Iterable[Verdict]], None]


@dataclass(frozen=True)
class JudgeSummary:
    """One judge on one model. `mean_score` is over the scored verdicts of the original order and first asking."""

    name: str
    model: str
    mean_score: float | None
    tally: Tally


@dataclass(frozen=True)
class RequestsWritten:
    """A file of requests. `searches` of them ask for a plan, and the judges that wait for those come later.

    The `reused` verdicts need no request, nor do those that `not_applicable` counts by judge and reason.
    """

    file: str
    requests: int
    searches: int
    input: SweepInput
    reused: int
    not_applicable: Counter[tuple[str, str]]

    def as_json(self) -> dict[str, Any]:
        needless = {"reused": self.reused, "not_applicable": self.not_applicable.total()}
        return {"file": self.file, "requests": self.requests, "model_calls": 0, "traces": self.input.traces, **needless}


@dataclass
class RepliesTaken:
    """How many lines of a file of replies were `used`, and the count and first `places` of those with each problem.

    `other_models` counts the replies that name another model than was asked.
    """

    used: int = 0
    counts: Counter[LineProblem] = field(default_factory=Counter)
    places: dict[LineProblem, list[str]] = field(default_factory=dict)
    other_models: Counter[str] = field(default_factory=Counter)

    def add(self, problem: LineProblem, place: str) -> None:
        self.counts[problem] += 1
        if self.counts[problem] <= _LINES_NAMED:
            self.places.setdefault(problem, []).append(place)

    def as_json(self) -> dict[str, Any]:
        counts = {name: self.counts[name] for name in get_args(LineProblem)}
        return {"used": self.used, **counts, "lines": self.places, "other_models": dict(self.other_models)}


@dataclass(frozen=True)
class WrittenBack:
    """How many verdicts were `written` to a platform, were there `unchanged`, or have `no_score` to write.

    `removed` counts earlier scores that no longer hold. `failure` says why the writing ended early.
    """

    written: int
    unchanged: int
    removed: int
    no_score: int
    failure: str | None


@dataclass(frozen=True, kw_only=True)
class SweepResult:
    """The counts of a sweep.

    `tally` includes the `reused` verdicts, but `usage` is that of this run alone. `unfinished` verdicts were never
    asked for, and `stopped` says why. `notes` has the number of verdicts that carry each note.
    `plans_quoted` counts the traces whose plan a model found. `pull_failure` says why a platform gave only some of its
    traces.
    """

    tally: Tally
    judges: list[JudgeSummary]
    notes: dict[str, int]
    first_errors: list[Verdict]
    input: SweepInput
    plans_quoted: int
    reused: int
    unfinished: int
    stopped: str | None
    usage: Usage
    replies: RepliesTaken | None = None
    pull_failure: str | None = None
    written_back: WrittenBack | None = None

    @classmethod
    def of(cls, verdicts: Iterable[Verdict], *, wanted: int, settled_now: int, **facts: Any) -> Self:
        statuses = Counter[Status]()
        notes = Counter[str]()
        errors = list[Verdict]()
        first_askings = defaultdict[tuple[str, str], Counter[Status]](Counter)
        totals = defaultdict[tuple[str, str], float](float)
        quoted = set[str]()
        for verdict in verdicts:
            if verdict.plan_source == "model":
                quoted.add(verdict.trace_id)
            statuses[verdict.status] += 1
            for note in verdict.notes:
                # Each note of shortening has its own lengths, so they are counted as one.
                notes[_SHORTENED if kind_of_note(note) == "shortened" else note] += 1
            if verdict.status == "error" and len(errors) < _ERRORS_KEPT:
                errors.append(verdict)
            if (verdict.order, verdict.repeat) == ("original", 0):
                first_askings[verdict.judge, verdict.model][verdict.status] += 1
                totals[verdict.judge, verdict.model] += verdict.score or 0
        return cls(
            tally=Tally.counted(statuses),
            judges=[
                JudgeSummary(*key, totals[key] / own["scored"] if own["scored"] else None, Tally.counted(own))
                for key, own in first_askings.items()
            ],
            notes=dict(notes),
            first_errors=errors,
            plans_quoted=len(quoted),
            reused=statuses.total() - statuses["error"] - settled_now,
            unfinished=wanted - statuses.total(),
            **facts,
        )

    @property
    def is_complete(self) -> bool:
        return not (self.tally.errors or self.unfinished or self.platform_failure)

    @property
    def platform_failure(self) -> str | None:
        """Why the pull or the writing back ended early."""
        if self.pull_failure:
            return f"The figures cover only the {self.traces:,} traces that were pulled. {self.pull_failure}"
        failure = self.written_back and self.written_back.failure
        return f"Not every verdict was written back. {failure}" if failure else None

    @property
    def traces(self) -> int:
        return self.input.traces

    @property
    def traces_with_plan(self) -> int:
        """The traces with a plan in their `plan` field, or one that a rule found."""
        return self.input.traces_with_plan

    @property
    def lost_groups(self) -> int:
        return self.input.lost_groups

    def as_json(self) -> dict[str, Any]:
        return {
            **asdict(self.tally),
            **asdict(self.usage),
            "reused": self.reused,
            "unfinished": self.unfinished,
            "stopped": self.stopped,
            "traces": self.traces,
            "traces_with_plan": self.traces_with_plan,
            "plan_presence": self.traces_with_plan / self.traces if self.traces else None,
            "plans_quoted": self.plans_quoted,
            "replaced": asdict(self.input.replaced),
            **({"replies": self.replies.as_json()} if self.replies else {}),
            **({"pull_failure": self.pull_failure} if self.pull_failure else {}),
            **({"written_back": asdict(self.written_back)} if self.written_back else {}),
            "judges": [
                {"name": each.name, "model": each.model, "mean_score": each.mean_score, **asdict(each.tally)}
                for each in self.judges
            ],
        }


def write_verdicts(path: Path, verdicts: Iterable[Verdict]) -> None:
    """Write one JSON object per verdict."""
    with replacing(path) as stream:
        for verdict in verdicts:
            stream.write(f"{json.dumps(verdict, default=vars, ensure_ascii=False)}\n".encode(errors="replace"))
