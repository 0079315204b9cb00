"""The methods of a Project that measure its judges, and load a calibrated one."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from kappaloop.api.arguments import JudgeOrName, panel_options
from kappaloop.api.audit import audit_store
from kappaloop.api.calibrated_judge import CalibratedJudge
from kappaloop.api.judge_lookup import calibration_file, swept_names
from kappaloop.api.project_folder import ProjectFolder
from kappaloop.api.warn import warn
from kappaloop.core.arguments import (
    CountOrZero,
    OneOrMore,
    PathLike,
    python_call,
    several,
)
from kappaloop.core.errors import InputError
from kappaloop.core.evidence import Use
from kappaloop.core.threshold_rule import ThresholdRule
from kappaloop.files import kinds
from kappaloop.files.text import check_output, write_text
from kappaloop.store.store import open_store_if_any
from kappaloop.workflows.calibrate.options import AuditOptions, PanelOptions
from kappaloop.workflows.calibrate.publishing import existing_rule
from kappaloop.workflows.report.audit import DEFAULT_DISAGREEMENTS, Audit, default_title
from kappaloop.workflows.saved_judge.saved import SavedJudge


class Calibrating(ProjectFolder):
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
        """Load a calibrated judge of this project. It reads runs as the project's config says under `traces`.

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
            join_sessions=workspace.config.traces.join_sessions,
        )
