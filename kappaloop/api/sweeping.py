"""The methods of a Project that obtain and read verdicts."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import pandas as pd
from pydantic import Field

from kappaloop.api import results
from kappaloop.api.arguments import JudgeOrName, Prices, definitions_among, names_of, prices_of
from kappaloop.api.defined_judges import saving_definitions
from kappaloop.api.judge_lookup import swept_names
from kappaloop.api.project_folder import ProjectFolder
from kappaloop.api.tables import stored_verdicts, verdict_frame
from kappaloop.api.warn import warn
from kappaloop.core.arguments import (
    Count,
    NotNegative,
    OneOrMore,
    PathLike,
    Positive,
    python_call,
    several,
)
from kappaloop.core.errors import InputError
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import MOST_REPEATS, Verdict
from kappaloop.display.progress import sweep_progress
from kappaloop.files import kinds
from kappaloop.files.text import check_output
from kappaloop.store.store import open_store_if_any
from kappaloop.traces.references import ReferenceSource
from kappaloop.traces.sources import local_files
from kappaloop.workflows.reading import stream_traces
from kappaloop.workflows.sweep.costs import dry_run as estimate_sweep
from kappaloop.workflows.sweep.judging import CallOptions, open_engine
from kappaloop.workflows.sweep.pulled import check_write_back, sweep_with_pulls
from kappaloop.workflows.sweep.questions import choose_questions
from kappaloop.workflows.sweep.run import refuse_mixed_modes, sweep, take_replies
from kappaloop.workflows.swept import swept_judges
from kappaloop.workflows.workspace import given_settings


class Sweeping(ProjectFolder):
    @python_call
    def sweep(
        self,
        traces: Any,
        *,
        judges: OneOrMore[JudgeOrName] = (),
        models: OneOrMore[str] = (),
        calibrations: OneOrMore[PathLike] = (),
        swap: bool = False,
        repeats: Annotated[Count, Field(le=MOST_REPEATS)] = 1,
        fused: bool = False,
        score_only: bool = False,
        reference: bool = False,
        procedure: PathLike | None = None,
        max_trace_chars: Annotated[int, Field(ge=500)] | None = None,
        find_plans: bool = False,
        dry_run: bool = False,
        flex: bool = False,
        requests: PathLike | None = None,
        replies: OneOrMore[PathLike] = (),
        max_cost: NotNegative | None = None,
        prices: Prices | None = None,
        concurrency: Count | None = None,
        rpm: Positive | None = None,
        tpm: Positive | None = None,
        timeout: Positive | None = None,
        engine: Literal["local", "ray"] = "local",
        ray_address: str | None = None,
        workers: Count | None = None,
        limit: Count | None = None,
        replace: bool = False,
        write_back: bool = False,
        format: str | None = None,
        skip_bad: bool = False,
        references: ReferenceSource | None = None,
        join_sessions: bool | None = None,
    ) -> results.SweepSummary | results.SweepEstimate | results.RequestFile:
        """Judge the traces with every judge on every model, and store the verdicts.

        Verdicts that are stored already are not asked for again. `swap` also asks with the levels in reverse
        order, which measures position bias. `find_plans` has a model quote the plans that no rule finds. `dry_run`
        only estimates the calls and the cost. `flex` asks for the provider's cheaper tier. `requests` writes the
        missing requests to a batch file, and `replies` stores the results in some; neither calls a model.
        `write_back` puts each verdict on its trace, if the traces are an address such as "mlflow://support".

        It warns if the sweep is incomplete. A judge from `define_judge` is saved as judges/<name>.yaml. A later
        definition replaces that file, unless someone has edited it: then the sweep is refused.
        """
        refuse_mixed_modes(dry_run=dry_run, flex=flex, max_cost=max_cost, requests=requests, replies=replies)
        if write_back:
            check_write_back(traces, dry_run=dry_run, requests=requests)
        definitions = definitions_among(judges)
        workspace = self._workspace(definitions)
        questions = choose_questions(
            workspace,
            names=names_of(judges),
            models=several(models),
            settings=given_settings(
                score_only=score_only,
                reference=reference,
                procedure=Path(procedure) if procedure else None,
                max_trace_chars=max_trace_chars,
                find_plans=find_plans,
            ),
            calibrations=[Path(path) for path in several(calibrations)],
            swap=swap,
            repeats=repeats,
            fused=fused,
            warn=warn,
        )
        loader = workspace.loader(format=format, skip_bad=skip_bad, references=references, join_sessions=join_sessions)
        stream = _at_least_one(stream_traces(loader, [traces], limit=limit, warn=warn))
        with (
            sweep_progress() as on_progress,
            open_engine(workspace, engine, ray_address=ray_address, workers=workers, concurrency=concurrency) as chosen,
        ):
            call_options = CallOptions(
                api_base=self._api_base,
                concurrency=concurrency,
                rpm=rpm,
                tpm=tpm,
                timeout=timeout,
                max_cost=max_cost,
                prices=prices_of(prices, models=questions.models),
                engine=chosen,
                flex=flex,
                on_progress=on_progress,
                on_warning=warn,
            )
            if requests:
                from kappaloop.workflows.sweep.offline import write_requests

                path = Path(requests)
                read = local_files(str(traces)) if isinstance(traces, str | Path) else []
                check_output(path, [workspace.store_file, *read], flag="`requests`", kind=kinds.REQUESTS)
                written = write_requests(workspace, stream, questions, call_options, path, replace_traces=replace)
                return results.RequestFile._from(written)
            if dry_run:
                estimate = estimate_sweep(workspace, stream, questions, call_options, replace_traces=replace)
                return results.SweepEstimate._from(estimate)
            verdicts: list[Verdict] = []
            with saving_definitions(workspace, definitions):
                obtain = partial(take_replies, paths=[Path(each) for each in several(replies)]) if replies else sweep
                swept = sweep_with_pulls(
                    workspace,
                    loader,
                    questions,
                    lambda sink: obtain(workspace, stream, questions, call_options, replace_traces=replace, sink=sink),
                    sink=verdicts.extend,
                    writes_back=write_back,
                )
        # The command exits 3. A script that ignores the result must hear of it too.
        if swept.platform_failure:
            warn(swept.platform_failure)
        if swept.tally.errors or swept.unfinished:
            warn(f"The sweep is incomplete: {swept.tally}, {swept.unfinished} not asked. Run it again to go on.")
        for note in swept.input.warnings:
            warn(note)
        return results.SweepSummary._from(swept, verdicts=verdict_frame(verdicts))

    @python_call
    def verdicts(
        self, *, judges: OneOrMore[JudgeOrName] = (), models: OneOrMore[str] = (), every_order: bool = False
    ) -> pd.DataFrame:
        """The stored verdicts, with a row for each trace, judge and model.

        `status` is "scored", "not_applicable" or "error", and only the first has a `score`. They are those of the
        current version of each judge. `every_order` adds the rows of swapped and repeated questions.

        The columns are fields of [a verdict](#verdict), and `wrong_calls` and `wrong_steps`, which list numbers.
        """
        workspace = self._workspace()
        names = swept_names(workspace, judges, models)
        with open_store_if_any(workspace.store_path) as store:
            verdicts: Iterable[Verdict] = ()
            if store and store.current_judges():
                chosen = swept_judges(workspace, store, names, several(models))
                verdicts = stored_verdicts(store, chosen, every_order=every_order)
            # Only a calibrated judge decides pass or fail.
            return verdict_frame(verdicts).drop(columns="passed")


def _at_least_one(traces: Iterable[Trace]) -> Iterator[Trace]:
    is_empty = True
    for trace in traces:
        is_empty = False
        yield trace
    if is_empty:
        raise InputError("`traces` is empty, so there is nothing to judge. Check the code that collects them.")
