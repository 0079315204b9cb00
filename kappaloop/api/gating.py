"""The method of a Project that checks a release."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import FiniteFloat

from kappaloop.api import results
from kappaloop.api.arguments import JudgeOrName, Prices, prices_of
from kappaloop.api.judge_lookup import calibration_file
from kappaloop.api.project_folder import ProjectFolder
from kappaloop.api.warn import warn
from kappaloop.core.arguments import (
    Count,
    NotNegative,
    OneOrMore,
    PathLike,
    Share,
    python_call,
    several,
)
from kappaloop.monitoring.gate import Standards
from kappaloop.traces.references import ReferenceSource
from kappaloop.workflows.gate.result import Gate
from kappaloop.workflows.gate.run import Checker, GateInput
from kappaloop.workflows.measure.run import measurer_of
from kappaloop.workflows.sweep.judging import CallOptions


class Gating(ProjectFolder):
    @python_call
    def check(
        self,
        traces: Any,
        *,
        min_pass_rate: Share | None = None,
        at_least: Mapping[str, FiniteFloat] | None = None,
        at_most: Mapping[str, FiniteFloat] | None = None,
        baseline: str | None = None,
        baseline_traces: Any = None,
        max_drop: NotNegative | Mapping[str, NotNegative] | None = None,
        agent_version: str | None = None,
        judges: OneOrMore[JudgeOrName] = (),
        calibrations: OneOrMore[PathLike] = (),
        use_judges: bool = True,
        raw: bool = False,
        allow_untrusted: bool = False,
        require_confirmed: bool = False,
        on_inconclusive: Literal["pass", "fail"] | None = None,
        max_errors: Share = Standards.max_errors,
        min_traces: Count = Standards.min_traces,
        min_applicable: Share = Standards.min_applicable,
        match: Literal["arguments", "name"] | None = None,
        policy: PathLike | None = None,
        prices: Prices | None = None,
        concurrency: Count | None = None,
        limit: Count | None = None,
        dry_run: bool = False,
        max_cost: NotNegative | None = None,
        judge_prices: Prices | None = None,
        format: str | None = None,
        skip_bad: bool = False,
        references: ReferenceSource | None = None,
        join_sessions: bool | None = None,
    ) -> results.CheckResult | results.CheckEstimate:
        """Gate a release: hold the runs' pass rates and metrics against bars, or against a baseline.

        `at_least` and `at_most` map metrics to their bars. `baseline` names an agent version, and `baseline_traces`
        gives its runs. `max_drop` is how much worse than those may pass: a number for the judges, or a dict by
        metric. Every calibrated judge counts, unless `judges` or `calibrations` picks some. With `require_confirmed`, a
        pass rate passes only if people have labelled the agent version under test.

        `limit` takes the first so many runs of each side. `dry_run` only estimates the calls and the cost. A check
        that `max_cost` stops is inconclusive. `prices` are the agent's, and `judge_prices` the judges'.
        """
        workspace = self._workspace()
        if isinstance(max_drop, int | float):
            max_drop = {"": max_drop}
        files_of_judges = [calibration_file(self.folder, judge) for judge in several(judges)]
        gate = Gate(
            calibrations=[*files_of_judges, *map(Path, several(calibrations))],
            min_pass_rate=min_pass_rate,
            at_least=at_least or {},
            at_most=at_most or {},
            max_drop=max_drop or {},
            baseline=baseline,
            agent_version=agent_version,
            limit=limit,
            judges=use_judges,
            raw=raw,
            allow_untrusted=allow_untrusted,
            require_confirmed=require_confirmed,
            on_inconclusive=on_inconclusive,
            standards=Standards(min_traces=min_traces, min_applicable=min_applicable, max_errors=max_errors),
        )
        measurer = measurer_of(
            workspace, match=match, policy=Path(policy) if policy else None, prices=prices_of(prices)
        )
        given = GateInput(
            runs=[traces],
            baseline_runs=[] if baseline_traces is None else [baseline_traces],
            reading={"format": format, "skip_bad": skip_bad, "references": references, "join_sessions": join_sessions},
            warn=warn,
        )
        checker = Checker(workspace, gate, measurer, given)
        call_options = CallOptions(
            api_base=self._api_base,
            concurrency=concurrency,
            max_cost=max_cost,
            prices=prices_of(judge_prices, models=checker.models),
        )
        if dry_run:
            estimate, _ = checker.estimate(call_options)
            return results.CheckEstimate._from(estimate)
        return results.CheckResult._from(checker.check(call_options))
