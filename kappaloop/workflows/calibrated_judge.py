"""A calibrated judge, for use from Python."""

import asyncio
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Self

from rich.console import Console
from rich.progress import track

from kappaloop.core.errors import InputError
from kappaloop.core.estimate import Estimate
from kappaloop.core.evidence import Evidence, Trust
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Tally, Verdict
from kappaloop.judges.job import Job
from kappaloop.judges.limits import DEFAULT_CONCURRENCY
from kappaloop.judges.runner import Runner
from kappaloop.workflows.calibration_file import Calibration, read_calibration


class CalibratedJudge:
    """A judge with the threshold that calibration fitted. It needs no project and no store.

    Example:
        judge = CalibratedJudge.load("calibration/plan_quality.json")
        traces = load_traces("runs.jsonl")
        judge(traces[0]).passed  # True, False, or None where there is no score
        judge.pass_rate(judge.sweep(traces))
    """

    def __init__(self, calibration: Calibration, *, api_base: str | None = None) -> None:
        if calibration.evidence.threshold is None:
            raise InputError("The calibration has no threshold. Run `kappaloop calibrate` again.")
        self._calibration = calibration
        self._threshold = calibration.evidence.threshold
        (self._judge,) = calibration.members
        self._runner = Runner(api_base=api_base)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, api_base: str | None = None, allow_untrusted: bool = False) -> Self:
        """Load a file that `kappaloop calibrate` wrote. Keys come from the environment.

        Raises:
            UntrustedJudgeError: the judge is not trusted or the file was edited, unless `allow_untrusted`.
            InputError: the file is missing or is not a calibration.
        """
        loaded = read_calibration(Path(path))
        if not allow_untrusted:
            loaded.require_trust(path, override="allow_untrusted=True")
        return cls(loaded.calibration, api_base=api_base)

    @property
    def name(self) -> str:
        return self._judge.name

    @property
    def model(self) -> str:
        return self._judge.model

    @property
    def threshold(self) -> float:
        """A score passes at this value or above."""
        return self._threshold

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
        return self._decide(self._runner.submit(self._job(trace)).result())

    def assert_passes(self, trace: Trace) -> Verdict:
        """For a test: fail with the judge's reason. A trace that gets no score fails too."""
        __tracebackhide__ = True
        if (verdict := self(trace)).passed:
            return verdict
        outcome = f"gave {trace.id} no score ({verdict.status})"
        if verdict.score is not None:
            outcome = f"failed {trace.id} with {verdict.score:g}, where {self.threshold:g} passes"
        raise AssertionError(f"{self.name} {outcome}: {verdict.reason}")

    async def acall(self, trace: Trace) -> Verdict:
        """Judge one trace without blocking the event loop."""
        # The first call imports LiteLLM, which takes seconds.
        pending = await asyncio.to_thread(self._runner.submit, self._job(trace))
        return self._decide(await asyncio.wrap_future(pending))

    def sweep(self, traces: Iterable[Trace], *, concurrency: int = DEFAULT_CONCURRENCY) -> list[Verdict]:
        """Judge many traces at once, and return their verdicts in the same order."""
        jobs = [self._job(trace) for trace in traces]
        distinct = {job.key: job for job in jobs}.values()
        console = Console(stderr=True)
        arriving = track(
            self._runner.run(distinct, concurrency=concurrency),
            description=self.name,
            total=len(distinct),
            console=console,
            transient=True,
            disable=not (console.is_terminal or console.is_jupyter),
        )
        verdicts = {verdict.key: verdict for verdict in arriving}
        return [self._decide(job.adopt(verdicts[job.key])) for job in jobs]

    def pass_rate(self, verdicts: Iterable[Verdict], *, seed: int = 0) -> Estimate:
        """The share of these traces that people would pass, corrected for the judge's known errors.

        It assumes that the judge errs as often as it did in calibration. Traces to which the judge does
        not apply are left out. Verdicts in error widen the interval, since they could go either way.
        """
        from kappaloop.workflows.judge_rates import corrected_rate

        verdicts = list(verdicts)
        if any(getattr(verdict, "fingerprint", None) != self._judge.fingerprint for verdict in verdicts):
            raise InputError("pass_rate takes this judge's own verdicts, as judge.sweep(traces) returns them.")
        tally = Tally.of(verdicts)
        scored = [self._decide(verdict) for verdict in verdicts if verdict.status == "scored"]
        passed, groups = [bool(each.passed) for each in scored], [each.group for each in scored]
        estimate = corrected_rate(self.evidence, passed, groups, errors=tally.errors, seed=seed)
        return replace(estimate, note="; ".join(filter(None, [estimate.note, str(tally)])))

    def __repr__(self) -> str:
        return f"CalibratedJudge({self.name}, model={self.model}, threshold={self.threshold:g}, {self.trust})"

    def _job(self, trace: Trace) -> Job:
        if not isinstance(trace, Trace):
            raise InputError(f"A judge takes a Trace, not a {type(trace).__name__}. Read traces with load_traces().")
        return Job(self._judge, trace)

    def _decide(self, verdict: Verdict) -> Verdict:
        return replace(verdict, passed=None if verdict.score is None else verdict.score >= self._threshold)
