"""Judging traces with every judge, order and repeat."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from kappaloop.core.judge import Judge
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Order, Tally, Usage, Verdict
from kappaloop.files.text import write_text
from kappaloop.judges.evaluation import Job
from kappaloop.workflows.project import Project
from kappaloop.workflows.verdicts import Asking, OnProgress, obtain


@dataclass(frozen=True)
class JudgeSummary:
    """One judge on one model. `mean_score` is over the scored verdicts of the original order and first asking."""

    name: str
    model: str
    mean_score: float | None
    tally: Tally


@dataclass(frozen=True)
class Sweep:
    """A finished sweep. `verdicts` includes the `reused` ones; `usage` counts this run alone."""

    verdicts: list[Verdict]
    traces: int
    traces_with_plan: int
    reused: int
    usage: Usage

    @property
    def tally(self) -> Tally:
        return Tally.of(self.verdicts)

    @property
    def judges(self) -> list[JudgeSummary]:
        first_askings = defaultdict(list)
        for verdict in self.verdicts:
            if (verdict.order, verdict.repeat) == ("original", 0):
                first_askings[verdict.judge, verdict.model].append(verdict)
        summaries = []
        for (name, model), verdicts in first_askings.items():
            scores = [verdict.score for verdict in verdicts if verdict.score is not None]
            summaries.append(JudgeSummary(name, model, fmean(scores) if scores else None, Tally.of(verdicts)))
        return summaries

    def as_json(self) -> dict[str, Any]:
        return {
            **asdict(self.tally),
            **asdict(self.usage),
            "reused": self.reused,
            "traces": self.traces,
            "traces_with_plan": self.traces_with_plan,
            "plan_presence": self.traces_with_plan / self.traces if self.traces else None,
            "judges": [
                {"name": each.name, "model": each.model, "mean_score": each.mean_score, **asdict(each.tally)}
                for each in self.judges
            ],
        }


def sweep(
    project: Project,
    traces: Sequence[Trace],
    judges: Sequence[Judge],
    *,
    swap: bool = False,
    repeats: int = 1,
    api_base: str | None = None,
    concurrency: int | None = None,
    replace_traces: bool = False,
    on_progress: OnProgress = lambda done, total, usage: None,
) -> Sweep:
    """Obtain every verdict that the store lacks. Stored errors are tried again."""
    orders: list[Order] = ["original", "swapped"] if swap else ["original"]
    # Trace by trace, so that requests with a common prefix go out together.
    jobs = [
        Job(judge, trace, order, repeat)
        for trace in traces
        for judge in judges
        for order in orders
        for repeat in range(repeats)
    ]
    asking = Asking(api_base=api_base, concurrency=concurrency, on_progress=on_progress)
    obtained = obtain(project, jobs, asking, traces=traces, make_current=judges, replace_traces=replace_traces)
    return Sweep(
        verdicts=obtained.verdicts,
        traces=len(traces),
        traces_with_plan=sum(trace.plan is not None for trace in traces),
        reused=obtained.reused,
        usage=obtained.usage,
    )


def write_verdicts(path: Path, verdicts: Sequence[Verdict]) -> None:
    """Write one JSON object per verdict."""
    write_text(path, "".join(f"{json.dumps(asdict(verdict), ensure_ascii=False)}\n" for verdict in verdicts))
