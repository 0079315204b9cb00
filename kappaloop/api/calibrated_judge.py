"""A calibrated judge, for use from Python."""

import asyncio
import os
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Self

from rich.console import Console
from rich.progress import track

from kappaloop.core.errors import InputError
from kappaloop.core.estimate import Estimate
from kappaloop.core.evidence import Evidence, Trust
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Tally, Verdict, VerdictKey
from kappaloop.judges.job import Job
from kappaloop.judges.limits import DEFAULT_CONCURRENCY
from kappaloop.judges.runner import Runner
from kappaloop.workflows.saved_judge.file import Calibration
from kappaloop.workflows.saved_judge.rule import for_rates
from kappaloop.workflows.saved_judge.saved import SavedJudge


class CalibratedJudge:
    """A judge with the threshold that calibration fitted. It needs no project and no store.

    Example:
        judge = CalibratedJudge.load("calibration/plan_quality.json")
        traces = load_traces("runs.jsonl")
        judge(traces[0]).passed  # True, False, or None where there is no score or the judge is unsure
        judge.pass_rate(judge.sweep(traces))
    """

    def __init__(self, calibration: Calibration, *, api_base: str | None = None) -> None:
        self._calibration = calibration
        self._rule = calibration.rule
        self._runner = Runner(api_base=api_base)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, api_base: str | None = None, allow_untrusted: bool = False) -> Self:
        """Load a file that `kappaloop calibrate` wrote. Keys come from the environment.

        Raises:
            UntrustedJudgeError: the judge is not trusted or the file was edited, unless `allow_untrusted`.
            InputError: the file is missing or is not a calibration.
        """
        saved = SavedJudge.load(Path(path))
        if not allow_untrusted:
            saved.require_trust(override="pass allow_untrusted=True")
        assert saved.calibration is not None
        return cls(saved.calibration, api_base=api_base)

    @property
    def name(self) -> str:
        return self._rule.name

    @property
    def model(self) -> str:
        """The model, or "panel", or for a panel that asks in stages or can be unsure "escalation"."""
        return self._rule.variant if self._rule.panel else self._rule.members[0].model

    @property
    def threshold(self) -> float:
        """A score passes at this value or above."""
        return self.evidence.threshold or 0.0

    @property
    def trust(self) -> Trust:
        return self._calibration.decision.trust

    @property
    def evidence(self) -> Evidence:
        """Kappa, the error rates, position bias and the rest of what calibration measured."""
        return self._calibration.evidence

    def __call__(self, trace: Trace) -> Verdict:
        """Judge one trace. This also works inside a running event loop.

        Raises:
            ModelAccessError: no call can succeed. Any other failure is a verdict with the status "error".
        """

        def obtain(jobs: list[Job]) -> list[Verdict]:
            return [pending.result() for pending in self._submit(jobs)]

        return self._rule.run([_checked(trace)], obtain)[0]

    def assert_passes(self, trace: Trace) -> Verdict:
        """For a test: fail with the judge's reason. A trace that gets no decision fails too."""
        __tracebackhide__ = True
        if (verdict := self(trace)).passed:
            return verdict
        outcome = f"gave {trace.id} no score ({verdict.status})"
        if verdict.score is not None:
            did = "is unsure of" if verdict.passed is None else "failed"
            outcome = f"{did} {trace.id} with {verdict.score:g}, where {self.threshold:g} passes"
        raise AssertionError(f"{self.name} {outcome}: {verdict.reason}")

    async def acall(self, trace: Trace) -> Verdict:
        """Judge one trace without blocking the event loop."""
        verdicts: dict[VerdictKey, Verdict] = {}
        while jobs := self._rule.wanted(_checked(trace), verdicts):
            # The first call imports LiteLLM, which takes seconds.
            pending = await asyncio.to_thread(self._submit, jobs)
            verdicts |= {each.key: each for each in await asyncio.gather(*map(asyncio.wrap_future, pending))}
        return self._rule.decided(trace, verdicts)

    def sweep(self, traces: Iterable[Trace], *, concurrency: int = DEFAULT_CONCURRENCY) -> list[Verdict]:
        """Judge many traces at once, and return their verdicts in the same order."""
        console = Console(stderr=True)

        def obtain(jobs: list[Job]) -> Iterable[Verdict]:
            arriving = self._runner.run(jobs, concurrency=concurrency)
            is_watched = console.is_terminal or console.is_jupyter
            return track(arriving, self.name, len(jobs), console=console, transient=True, disable=not is_watched)

        return self._rule.run(list(map(_checked, traces)), obtain)

    def pass_rate(self, verdicts: Iterable[Verdict], *, seed: int = 0) -> Estimate:
        """The share of these traces that people would pass, corrected for the judge's known errors.

        It assumes that the judge errs as often as it did in calibration. Traces to which the judge does
        not apply are left out. Verdicts in error widen the interval, since they could go either way.
        An unsure verdict counts as it leans, as it did when the errors were measured.
        """
        from kappaloop.workflows.saved_judge.rates import corrected_rate

        verdicts = list(verdicts)
        if any(getattr(verdict, "fingerprint", None) != self._rule.fingerprint for verdict in verdicts):
            raise InputError("pass_rate takes this judge's own verdicts, as judge.sweep(traces) returns them.")
        tally = Tally.of(verdicts := list(map(for_rates, verdicts)))
        scored = [verdict for verdict in verdicts if verdict.status == "scored"]
        passed = list(map(self._rule.leans_to_pass, scored))
        groups = [each.group for each in scored]
        estimate = corrected_rate(self.evidence, passed, groups, errors=tally.errors, seed=seed)
        unsure = sum(each.passed is None for each in scored)
        notes = [estimate.note, str(tally), f"{unsure} unsure, counted as they lean" * bool(unsure)]
        return replace(estimate, note="; ".join(filter(None, notes)))

    def __repr__(self) -> str:
        return f"CalibratedJudge({self.name}, model={self.model}, threshold={self.threshold:g}, {self.trust})"

    def _submit(self, jobs: list[Job]) -> list[Future[Verdict]]:
        return list(map(self._runner.submit, jobs))


def _checked(trace: Trace) -> Trace:
    if not isinstance(trace, Trace):
        raise InputError(f"A judge takes a Trace, not a {type(trace).__name__}. Read traces with load_traces().")
    return trace
