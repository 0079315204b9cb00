"""A calibrated judge, for use from Python."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, Self

from pydantic import SkipValidation

from kappaloop.api.warn import warn
from kappaloop.core.arguments import CountOrZero, PathLike, checks_arguments
from kappaloop.core.errors import InputError, UntrustedJudgeError
from kappaloop.core.estimate import Estimate
from kappaloop.core.evidence import Evidence, Trust, Use
from kappaloop.core.panel import VOTE
from kappaloop.core.python_words import in_python_words
from kappaloop.core.standing import Standing
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Tally, Verdict, VerdictKey
from kappaloop.display.progress import verdict_progress
from kappaloop.files.documents import validate
from kappaloop.judges.addresses import Addresses
from kappaloop.judges.connections import Connection
from kappaloop.judges.job import Job
from kappaloop.judges.limits import DEFAULT_CONCURRENCY
from kappaloop.judges.plan_search import with_finders
from kappaloop.judges.runner import Runner
from kappaloop.traces.references import ReferenceSource
from kappaloop.workflows.saved_judge.file import Calibration
from kappaloop.workflows.saved_judge.rule import for_rates
from kappaloop.workflows.saved_judge.saved import SavedJudge


class CalibratedJudge:
    """A judge with the threshold that calibration fitted. It needs no project and no store.

    Make one with `CalibratedJudge.load` or `Project.judge`. Nothing is cached, so each call asks the model, with the
    retries of a sweep. A judge can be pickled, to send it to another process. The pickle holds `api_base` as you gave
    it, and nothing from the environment.

    Example:
        judge = CalibratedJudge.load("calibration/plan_quality.json")
        traces = load_traces("runs.jsonl")
        judge(traces[0]).passed  # True, False, or None where there is no score or the judge is unsure
        judge.pass_rate(judge.sweep(traces))
    """

    @checks_arguments
    def __init__(
        self,
        calibration: SkipValidation[Calibration],
        *,
        api_base: str | None = None,
        fields: Mapping[str, Any] | None = None,
        references: ReferenceSource | None = None,
        connections: Mapping[str, Any] | None = None,
        join_sessions: bool = False,
    ) -> None:
        if not isinstance(calibration, Calibration):
            raise InputError("To read a calibration file, call CalibratedJudge.load(path).")
        self._calibration = calibration
        self._rule = calibration.rule
        self._addresses = Addresses(
            [judge.model for judge in with_finders(self._rule.members)],
            api_base,
            {model: validate(Connection, each, where="connections") for model, each in (connections or {}).items()},
        )
        self._fields = fields
        self._references = references
        self._join_sessions = join_sessions
        self._standing = Standing.of(calibration.decision, calibration.evidence)
        self._why_not_single_runs: str | None = None
        self._runner = Runner(self._addresses)

    @classmethod
    @checks_arguments
    def load(
        cls,
        path: PathLike,
        *,
        use: Use = "decide",
        api_base: str | None = None,
        allow_untrusted: bool = False,
        fields: Mapping[str, Any] | None = None,
        references: ReferenceSource | None = None,
        connections: Mapping[str, Any] | None = None,
        join_sessions: bool = False,
    ) -> Self:
        """Load a file that calibration wrote. Keys come from the environment.

        `use` says what the judge is for: "decide" for a pass or fail on every run, "decide_when_sure" for a vote that
        leaves some undecided, or "compare" for pass rates. `fields`, `references` and `join_sessions` are those of
        `load_traces`, for runs that are not handed over as a Trace. `connections` is as in the config.

        Raises:
            UntrustedJudgeError: the judge has not earned that use or the file was edited, unless `allow_untrusted`.
            InputError: the file is missing or is not a calibration.
        """
        saved = SavedJudge.load(Path(path))
        return cls._of(
            saved,
            None if allow_untrusted else use,
            api_base=api_base,
            fields=fields,
            references=references,
            connections=connections,
            join_sessions=join_sessions,
        )

    @classmethod
    def _of(cls, saved: SavedJudge, use: Use | None, **options: Any) -> Self:
        """The judge, held to a `use` unless that is None."""
        assert saved.calibration is not None
        if use:
            instead = "".join(f'pass use="{each}", or ' for each in saved.standing.uses[-1:])
            saved.require(use, override=f"{instead}pass allow_untrusted=True")
        if saved.effort_warning:
            warn(saved.effort_warning)
        judge = cls(saved.calibration, **options)
        judge._standing = saved.standing
        if use and not saved.standing.decides_runs:
            judge._why_not_single_runs = saved.why_not("decide")
        return judge

    @property
    def name(self) -> str:
        """The judge's name."""
        return self._rule.name

    @property
    def model(self) -> str:
        """The model, or "panel", "vote", or for a panel that asks in stages or can be unsure "escalation"."""
        return self._rule.variant if self._rule.panel else self._rule.members[0].model

    @property
    def threshold(self) -> float:
        """A score passes at this value or above."""
        return self.evidence.threshold or 0.0

    @property
    def trust(self) -> Trust:
        """Whether it may decide single runs: "trusted", "not_trusted" or "needs_more_labels"."""
        return self._calibration.decision.trust

    @property
    def uses(self) -> list[Use]:
        """What it is good for: any of "compare", "decide_when_sure" and "decide"."""
        return self._standing.uses

    @property
    def evidence(self) -> Evidence:
        """Kappa, the error rates, position bias and the rest of what calibration measured."""
        return self._calibration.evidence

    @checks_arguments
    def __call__(self, trace: Any) -> Verdict:
        """Judge one run: a Trace, a list of messages, or anything else that `load_traces` reads as one run.

        This also works inside a running event loop.

        Raises:
            ModelAccessError: no call can succeed. Any other failure is a verdict with the status "error".
        """

        def obtain(jobs: list[Job]) -> list[Verdict]:
            return [pending.result() for pending in self._submit(jobs)]

        return self._rule.run([self._one_run(trace)], obtain)[0]

    @checks_arguments
    def assert_passes(self, trace: Any) -> Verdict:
        """Fail a test, with the judge's reason, unless the run passes. A run that gets no decision fails too.

        Raises:
            UntrustedJudgeError: the judge was loaded to compare, and is good for nothing more.
        """
        __tracebackhide__ = True
        if self._why_not_single_runs:
            problem = in_python_words(self._why_not_single_runs)
            raise UntrustedJudgeError(f"assert_passes decides a single run. {problem} Or test judge.pass_rate().")
        if (verdict := self(trace)).passed:
            return verdict
        outcome = f"gave {verdict.trace_id} no score ({verdict.status})"
        if verdict.score is not None and self.model == VOTE:
            outcome = f"{'is unsure of' if verdict.passed is None else 'failed'} {verdict.trace_id}"
        elif verdict.score is not None:
            did = "is unsure of" if verdict.passed is None else "failed"
            outcome = f"{did} {verdict.trace_id} with {verdict.score:g}, where {self.threshold:g} passes"
        raise AssertionError(f"{self.name} {outcome}: {verdict.reason}")

    @checks_arguments
    async def acall(self, trace: Any) -> Verdict:
        """Judge one run without blocking the event loop."""
        trace = await asyncio.to_thread(self._one_run, trace)
        verdicts: dict[VerdictKey, Verdict] = {}
        while jobs := self._rule.wanted(trace, verdicts):
            # The first call imports LiteLLM, which takes seconds.
            pending = await asyncio.to_thread(self._submit, jobs)
            verdicts |= {each.key: each for each in await asyncio.gather(*map(asyncio.wrap_future, pending))}
        return self._rule.decided(trace, verdicts)

    @checks_arguments
    def sweep(self, traces: Any, *, concurrency: int = DEFAULT_CONCURRENCY) -> list[Verdict]:
        """Judge many runs at once, and return their verdicts in the same order. It takes what `load_traces` does."""

        def obtain(jobs: list[Job]) -> Iterator[Verdict]:
            with verdict_progress(in_logs=False) as on_progress:
                yield from self._runner.run(jobs, concurrency=concurrency, on_progress=on_progress)

        return self._rule.run(self._runs(traces), obtain)

    @checks_arguments
    def pass_rate(self, verdicts: Iterable[Verdict], *, seed: CountOrZero = 0) -> Estimate:
        """The share of these traces that people would pass, given the judge's verdicts and its calibration.

        The interval is wide unless people have labelled the agent version that the traces name. Traces to which the
        judge does not apply are left out. Verdicts in error widen the interval, since they could go either way.
        A verdict on which a panel is unsure counts for the side that it favours, as it did in calibration.
        Nothing is drawn at random, so `seed` has no effect.

        The estimate's `note` counts the traces that were left out. Its `value` is None, with the reason in `undefined`,
        if nothing was scored, or if calibration had no passes or no fails.
        """
        from kappaloop.workflows.saved_judge.rates import corrected_rate

        verdicts = list(verdicts)
        if any(getattr(verdict, "fingerprint", None) != self._rule.fingerprint for verdict in verdicts):
            raise InputError("pass_rate takes this judge's own verdicts, as judge.sweep(traces) returns them.")
        verdicts = list(map(for_rates, verdicts))
        tally = Tally.of(verdicts)
        scored = [verdict for verdict in verdicts if verdict.status == "scored"]
        passed = list(map(self._rule.leans_to_pass, scored))
        groups = [each.group for each in scored]
        versions = [each.agent_version for each in scored]
        estimate = corrected_rate(self._calibration, passed, groups, versions, errors=tally.errors)
        unsure = sum(each.passed is None for each in scored)
        notes = [estimate.note, str(tally)]
        if unsure:
            notes.append(f"{unsure} unsure, counted by the judge's best guess")
        return replace(estimate, note="; ".join(filter(None, notes)))

    def __repr__(self) -> str:
        return f"CalibratedJudge({self.name}, model={self.model}, threshold={self.threshold:g}, {self._standing.word})"

    def __getstate__(self) -> dict[str, Any]:
        """Leave the open connections out of a pickle. Keys are never in it, as they come from the environment."""
        return {name: value for name, value in vars(self).items() if name != "_runner"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._runner = Runner(self._addresses)

    def _one_run(self, given: Any) -> Trace:
        runs = [given] if isinstance(given, Trace) else self._runs(given, limit=2)
        if not runs:
            raise InputError("There is no run in what the judge was given. Pass a list of messages, or a Trace.")
        if len(runs) > 1:
            raise InputError("The judge was given several runs. Pass one, or judge them all with judge.sweep(runs).")
        return runs[0]

    def _runs(self, given: Any, *, limit: int | None = None) -> list[Trace]:
        if isinstance(given, Iterator):
            given = list(given)
        if isinstance(given, list | tuple) and all(isinstance(each, Trace) for each in given):
            return list(given)

        from kappaloop.traces.loader import Loader

        # Repeats are kept, so that the verdicts line up with what was given.
        loader = Loader(
            fields=self._fields, references=self._references, keep_repeats=True, join_sessions=self._join_sessions
        )
        runs = list(islice(loader.stream([given], held=True), limit))
        for note in loader.notes:
            warn(note)
        return runs

    def _submit(self, jobs: list[Job]) -> list[Future[Verdict]]:
        return list(map(self._runner.submit, jobs))
