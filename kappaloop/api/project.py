"""The main job from Python: sweep, label, calibrate, and check a release."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import pandas as pd
from pydantic import Field, FiniteFloat

from kappaloop.annotation.layout import Layout
from kappaloop.api import results
from kappaloop.api.arguments import JudgeOrName, Prices, definitions_among, names_of, panel_options, prices_of
from kappaloop.api.audit import audit_store
from kappaloop.api.calibrated_judge import CalibratedJudge
from kappaloop.api.defined_judges import saving_definitions
from kappaloop.api.judge_lookup import calibration_file, swept_names
from kappaloop.api.tables import label_frame, stored_verdicts, verdict_frame
from kappaloop.api.warn import warn
from kappaloop.core.arguments import (
    Count,
    CountOrZero,
    NotNegative,
    OneOrMore,
    PathLike,
    Positive,
    Share,
    python_call,
    several,
)
from kappaloop.core.errors import InputError
from kappaloop.core.evidence import Use
from kappaloop.core.threshold_rule import ThresholdRule
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import MOST_REPEATS, Verdict
from kappaloop.display.progress import status_line, sweep_progress
from kappaloop.files import kinds
from kappaloop.files.documents import validate
from kappaloop.files.text import check_output, write_text
from kappaloop.judges.defining import JudgeDefinition
from kappaloop.monitoring.gate import Standards
from kappaloop.store.store import open_store_if_any
from kappaloop.traces.fields import FieldMap
from kappaloop.traces.references import ReferenceSource
from kappaloop.traces.sources import local_files
from kappaloop.workflows.calibrate.options import AuditOptions, PanelOptions
from kappaloop.workflows.calibrate.publishing import existing_rule
from kappaloop.workflows.forget.run import Forgotten, forget, plan_forgetting
from kappaloop.workflows.forget.selection import Selector
from kappaloop.workflows.gate.result import Gate
from kappaloop.workflows.gate.run import Checker, GateInput
from kappaloop.workflows.label.correcting import set_label
from kappaloop.workflows.label.intake import import_labels
from kappaloop.workflows.label.pull import pull
from kappaloop.workflows.label.push import push
from kappaloop.workflows.label.sample import draw_round
from kappaloop.workflows.label.saving import save_labels
from kappaloop.workflows.label.sheet import export_sheet
from kappaloop.workflows.label.status import label_status
from kappaloop.workflows.label.studio import start_studio, stop_studio
from kappaloop.workflows.measure.run import measurer_of
from kappaloop.workflows.reading import stream_traces
from kappaloop.workflows.report.audit import DEFAULT_DISAGREEMENTS, Audit, default_title
from kappaloop.workflows.saved_judge.saved import SavedJudge
from kappaloop.workflows.sweep.costs import dry_run as estimate_sweep
from kappaloop.workflows.sweep.judging import CallOptions, open_engine
from kappaloop.workflows.sweep.questions import choose_questions
from kappaloop.workflows.sweep.run import refuse_mixed_modes, sweep, take_replies
from kappaloop.workflows.swept import swept_judges
from kappaloop.workflows.workspace import Workspace, given_settings


class Project:
    """A folder with judges, verdicts, labels and calibration files. An empty or new folder will do.

    Each method does what the command of its name does, with keywords for flags, and on the same files. So one
    person can work in a notebook and another in the terminal. What is not given comes from kappaloop.yaml.
    Wherever a method takes `traces`, it takes all that `load_traces` does: a path, a list or a DataFrame.

    Example:
        project = Project(".")
        project.sweep("runs.jsonl", judges="plan_quality", models="openai/gpt-5.2", swap=True)
        project.import_labels("labels.csv")
        project.calibrate().judges
        project.judge("plan_quality")
    """

    @python_call
    def __init__(
        self,
        folder: PathLike = ".",
        *,
        api_base: str | None = None,
        store: PathLike | None = None,
        fields: Mapping[str, str] | None = None,
    ) -> None:
        """Open the project in `folder`. The other arguments override the config.

        `api_base` is the address of your own server or gateway. `store` is a file, or a PostgreSQL URL. `fields` says
        where your records keep each fact, as in {"id": "run", "group": "task_id"}.
        """
        self._fields = None if fields is None else validate(FieldMap, fields, where="fields")
        self.folder = Path(folder).expanduser().absolute()
        self._api_base = api_base
        self._store = store
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{folder} is a file. Pass the project's folder, and hand traces to project.sweep().")
        self._workspace()  # A mistake in the config shows now, not in the first method.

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
        """
        refuse_mixed_modes(dry_run=dry_run, flex=flex, max_cost=max_cost, requests=requests, replies=replies)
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
                swept = obtain(workspace, stream, questions, call_options, replace_traces=replace, sink=verdicts.extend)
        if not swept.is_complete:  # The command exits 3. A script that ignores the result must hear of it too.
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

    @python_call
    def sample(
        self,
        size: Count | None = None,
        *,
        judges: OneOrMore[JudgeOrName] = (),
        new: bool = False,
        twice: Share | None = None,
        uniform: bool = False,
        seed: CountOrZero | None = None,
        agent_version: str | None = None,
    ) -> results.DrawnSample:
        """Draw `size` traces for people to label, or by default a fifth of them. Call it again to add more.

        `twice` is the share that two people label. `new` starts a new sample of all the traces swept so far.
        `agent_version` draws from that version alone, by default 40, so that people can confirm its pass rate.
        """
        workspace = self._workspace()
        drawn = draw_round(
            workspace,
            size=size,
            new=new,
            uniform=uniform or None,
            twice=twice,
            seed=seed,
            agent_version=agent_version,
            names=swept_names(workspace, judges),
        )
        return results.DrawnSample._from(drawn)

    @python_call
    def start_studio(
        self, *, host: str | None = None, port: Annotated[Count, Field(le=65535)] | None = None
    ) -> results.StudioAddress:
        """Start Label Studio in the background. The first use installs it."""
        with status_line() as on_status:
            running = start_studio(self._workspace(), host=host, port=port, on_status=on_status)
        return results.StudioAddress._from(running)

    @python_call
    def stop_studio(self) -> bool:
        """Stop this project's Label Studio, and say whether it was running. Its data stays."""
        return stop_studio(self._workspace())

    @python_call
    def push_labels(
        self, *, adjudicate: bool = False, queue: bool = False, new_project: bool = False, sample: Count | None = None
    ) -> results.PushSummary:
        """Send the sample to Label Studio, without any judge's output. `adjudicate` sends the disagreements."""
        with status_line() as on_status:
            pushed = push(
                self._workspace(),
                adjudicate=adjudicate,
                queue=queue,
                sample_number=sample,
                new_project=new_project,
                on_status=on_status,
            )
        return results.PushSummary._from(pushed)

    @python_call
    def pull_labels(self) -> results.ImportSummary:
        """Fetch the answers from Label Studio. Call it as often as you like."""
        with status_line() as on_status:
            return results.ImportSummary._from(pull(self._workspace(), on_status=on_status))

    @python_call
    def export_labels(
        self,
        path: PathLike,
        *,
        annotator: str | None = None,
        twice: bool = False,
        adjudicate: bool = False,
        limit: Count | None = None,
        queue: bool = False,
        sample: Count | None = None,
    ) -> results.ExportSummary:
        """Write the sample's open questions as an .xlsx or .csv sheet for people to fill in."""
        exported = export_sheet(
            self._workspace(),
            Path(path),
            annotator=annotator,
            twice=twice,
            adjudicate=adjudicate,
            limit=limit,
            queue=queue,
            sample=sample,
        )
        return results.ExportSummary._from(exported)

    @python_call
    def import_labels(
        self,
        labels: pd.DataFrame | PathLike,
        *,
        annotator: str | None = None,
        skip_unknown: bool = False,
        queue: bool | None = None,
        fields: Mapping[str, str] | None = None,
        human: Mapping[str, OneOrMore[str]] | None = None,
        words: Mapping[str | int, str | int] | None = None,
        from_traces: bool = False,
        format: str | None = None,
        blind: bool = False,
    ) -> results.ImportSummary:
        """Store labels from a DataFrame, a table, saved labels or a Label Studio export. One bad row stores none.

        A table has the columns trace_id, judge, score and annotator. `annotator` names who labelled the rows that
        name nobody. `skip_unknown` skips and counts the labels of traces that were not swept.

        For a table of your own, `fields` gives other names, as in {"trace_id": "run"}; `human` gives each judge's
        column of answers; and `words` what those mean, as in {"Successful": "pass"}. With `from_traces`, the file is
        a log, and each column is a path in the record of a run. `blind` says that no verdict prompted the labels,
        though some have been shown.
        """
        source = labels if isinstance(labels, pd.DataFrame) else Path(labels)
        layout = Layout(
            fields=fields or {},
            questions=tuple((judge, column) for judge, own in (human or {}).items() for column in several(own)),
            words={str(word): str(score) for word, score in (words or {}).items()},
        )
        imported = import_labels(
            self._workspace(),
            source,
            annotator=annotator,
            skip_unknown=skip_unknown,
            from_queue=queue,
            layout=layout,
            from_traces=from_traces,
            format=format,
            blind=blind,
        )
        return results.ImportSummary._from(imported)

    @python_call
    def save_labels(self, path: PathLike, *, replace: bool = False) -> results.SaveSummary:
        """Write all labels and their samples to a file that holds no trace text. `import_labels` reads it back."""
        return results.SaveSummary._from(save_labels(self._workspace(), Path(path), replace_file=replace))

    @python_call
    def forget(
        self, *, ids: OneOrMore[str] = (), where: Mapping[str, str] | None = None, before: str | date | None = None
    ) -> Forgotten:
        """Delete the runs that meet every condition given, with their verdicts, metrics, labels and tasks.

        It does not ask first. `before` is a time, or an age such as "90d". It warns if some of their text may remain.
        """
        workspace = self._workspace()
        selector = Selector.given(ids=several(ids), where=where, before=before)
        plan = plan_forgetting(workspace, selector)
        forgotten = forget(workspace, plan)
        for problem in forgotten.unfinished:
            warn(problem)
        if plan.is_empty and (slip := plan.selected.slip(selector)):
            raise InputError(slip)
        return forgotten

    @python_call
    def set_label(
        self,
        trace_id: str,
        *,
        annotator: str,
        judge: JudgeOrName | None = None,
        score: bool | int | str | None = None,
        withdraw: bool = False,
        wrong_calls: OneOrMore[int] = (),
        wrong_steps: OneOrMore[int] = (),
        decisive_step: int | None = None,
        comment: str = "",
        ruling: bool = False,
        blind: bool = False,
    ) -> results.Correction:
        """Correct, withdraw or add one person's label. The old one stays on record.

        Trust is decided on blind labels, and this is one only if you say `blind`, or the judge has not scored the run.
        """
        corrected = set_label(
            self._workspace(),
            trace_id,
            annotator=annotator,
            judge=names_of(judge)[0] if judge else None,
            score=None if score is None else str(score),
            withdraw=withdraw,
            wrong_calls=" ".join(map(str, several(wrong_calls))),
            wrong_steps=" ".join(map(str, several(wrong_steps))),
            decisive_step=decisive_step,
            comment=comment,
            ruling=ruling,
            blind=blind,
        )
        return results.Correction._from(corrected)

    @python_call
    def labels(self) -> pd.DataFrame:
        """The stored labels of traces, with a row for each trace, judge and annotator."""
        with open_store_if_any(self._workspace().store_path) as store:
            return label_frame(store)

    @python_call
    def label_status(self) -> results.LabellingProgress:
        """How far labelling has come, how well annotators agree, and how many labels are still needed."""
        return results.LabellingProgress._from(label_status(self._workspace()))

    @python_call
    def calibrate(
        self,
        *,
        judges: OneOrMore[JudgeOrName] = (),
        models: OneOrMore[str] = (),
        fused: bool | None = None,
        uniform: bool = False,
        kappa_bar: float | None = None,
        rule: ThresholdRule | None = None,
        slices: OneOrMore[str] = (),
        panel: bool | PanelOptions = False,
        seed: CountOrZero = 0,
        replace: bool = False,
        keep: bool = False,
    ) -> Audit:
        """Measure the judges against the labels, decide what they are good for, and write calibration/<judge>.json.

        A file that rests on more labels than an undecided result stays, with a warning, unless you `replace` it.
        With `keep`, the files only gain the labels that were drawn for single agent versions.
        """
        workspace = self._workspace()
        options = AuditOptions.in_project(
            workspace, kappa_bar=kappa_bar, rule=rule, slices=several(slices), seed=seed, panel=panel_options(panel)
        )
        names = swept_names(workspace, judges, models)
        existing = existing_rule(replace=replace, keep=keep, names_models=bool(models))
        audit = audit_store(
            workspace, options, names=names, models=several(models), fused=fused, uniform=uniform, publish=existing
        )
        for warning in audit.report.warnings:
            warn(warning)
        return audit

    @python_call
    def report(
        self,
        path: PathLike | None = None,
        *,
        title: str | None = None,
        notes: OneOrMore[str] = (),
        disagreements: Annotated[CountOrZero, Field(le=100)] = DEFAULT_DISAGREEMENTS,
        reveal: bool = False,
        judges: OneOrMore[JudgeOrName] = (),
        models: OneOrMore[str] = (),
        fused: bool | None = None,
        uniform: bool = False,
        kappa_bar: float | None = None,
        rule: ThresholdRule | None = None,
        slices: OneOrMore[str] = (),
        panel: bool | PanelOptions = False,
        seed: CountOrZero = 0,
    ) -> Audit:
        """Measure as `calibrate` does, and write the audit to `path`. It changes no calibration file.

        The default is report.html in the project's folder. A name that ends in .md gets Markdown.
        """
        out = Path(path) if path else self.folder / "report.html"
        if out.suffix.lower() not in (".html", ".htm", ".md"):
            raise InputError(f"A report is a page or Markdown, so end the name {out.name!r} with .html or .md.")
        workspace = self._workspace()
        check_output(
            out,
            [workspace.store_file],
            flag="`path`",
            kind=kinds.MARKDOWN if out.suffix.lower() == ".md" else kinds.PAGE,
        )
        options = AuditOptions.in_project(
            workspace, kappa_bar=kappa_bar, rule=rule, slices=several(slices), seed=seed, panel=panel_options(panel)
        )
        names = swept_names(workspace, judges, models)
        audit = audit_store(
            workspace,
            options,
            names=names,
            models=several(models),
            fused=fused,
            uniform=uniform,
            disagreements=disagreements,
            reveal=reveal,
        )
        render = audit.to_markdown if out.suffix.lower() == ".md" else audit.to_html
        write_text(out, render(title=title or default_title(audit.report), notes=notes))
        return audit

    @python_call
    def judge(self, judge: JudgeOrName, *, use: Use = "decide", allow_untrusted: bool = False) -> CalibratedJudge:
        """Load a calibrated judge of this project. It reads runs with the project's field map and references.

        Raises:
            UntrustedJudgeError: it has not earned this `use`, its file was edited, or the monitor found that its
                model has changed. `allow_untrusted` loads it anyway.
        """
        workspace = self._workspace()
        saved = SavedJudge.load(calibration_file(self.folder, judge))
        with open_store_if_any(workspace.store_path) as store:
            saved = saved.as_known_to(workspace, store)
        return CalibratedJudge._of(
            saved,
            None if allow_untrusted else use,
            api_base=self._api_base or workspace.config.api_base,
            fields=workspace.config.traces.fields.model_dump(exclude_unset=True),
            references=workspace.reference_file,
            connections=workspace.config.connections,
        )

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
            new_loader=partial(
                workspace.loader,
                format=format,
                skip_bad=skip_bad,
                references=references,
                join_sessions=join_sessions,
                reused_ids=True,
            ),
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

    def __repr__(self) -> str:
        return f"Project({str(self.folder)!r})"

    def _workspace(self, definitions: Sequence[JudgeDefinition] = ()) -> Workspace:
        """The folder as it is now. It is read for every call, so that an edit to a file counts at once."""
        return Workspace.at(self.folder, store=self._store, judges=definitions, fields=self._fields)


def _at_least_one(traces: Iterable[Trace]) -> Iterator[Trace]:
    is_empty = True
    for trace in traces:
        is_empty = False
        yield trace
    if is_empty:
        raise InputError("`traces` is empty, so there is nothing to judge. Check the code that collects them.")
