"""Auditing the judges in a store, or the scores in a table, from Python."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from kappaloop.api.arguments import panel_options
from kappaloop.core.arguments import CountOrZero, OneOrMore, PathLike, python_call, several
from kappaloop.core.evidence import DEFAULT_KAPPA_BAR
from kappaloop.core.threshold_rule import ThresholdRule
from kappaloop.display.progress import status_line
from kappaloop.workflows.calibrate.from_table import calibrate_table
from kappaloop.workflows.calibrate.options import AuditOptions, PanelOptions
from kappaloop.workflows.calibrate.publishing import Existing
from kappaloop.workflows.calibrate.run import calibrate
from kappaloop.workflows.report.audit import DEFAULT_DISAGREEMENTS, Audit
from kappaloop.workflows.workspace import Workspace


@python_call
def audit(
    folder: PathLike = ".",
    *,
    judges: OneOrMore[str] = (),
    models: OneOrMore[str] = (),
    slices: OneOrMore[str] = (),
    kappa_bar: float | None = None,
    rule: ThresholdRule | None = None,
    uniform: bool = False,
    disagreements: CountOrZero = DEFAULT_DISAGREEMENTS,
    seed: CountOrZero = 0,
    store: PathLike | None = None,
    panel: bool | PanelOptions = False,
    reveal: bool = False,
) -> Audit:
    """Audit the judges in a project's store, as `kappaloop report` does. It calls no model, and changes no calibration.

    With `reveal`, the disagreements include the held-out labels, after which a new version needs fresh ones.
    """
    workspace = Workspace.at(Path(folder), store=store)
    options = AuditOptions.in_project(
        workspace, kappa_bar=kappa_bar, rule=rule, slices=several(slices), seed=seed, panel=panel_options(panel)
    )
    return audit_store(
        workspace,
        options,
        names=several(judges),
        models=several(models),
        uniform=uniform,
        disagreements=disagreements,
        reveal=reveal,
    )


@python_call
def audit_table(
    path: PathLike | pd.DataFrame,
    *,
    human: OneOrMore[str],
    scores: OneOrMore[str],
    pass_at: float,
    group: str | None = None,
    agent_version: str | None = None,
    slices: OneOrMore[str] = (),
    kappa_bar: float = DEFAULT_KAPPA_BAR,
    rule: ThresholdRule | None = None,
    seed: CountOrZero = 0,
    panel: bool | PanelOptions = False,
) -> Audit:
    """Audit scores that any tool made, in a file or a DataFrame, as `kappaloop report --table` does.

    `human`, `scores`, `group`, `agent_version` and `slices` name columns. `pass_at` is the lowest label that passes.
    """
    with status_line() as on_status:
        options = AuditOptions(
            kappa_bar=kappa_bar,
            rule=rule or ThresholdRule(),
            slices=several(slices),
            seed=seed,
            panel=panel_options(panel),
            on_status=on_status,
        )
        report = calibrate_table(
            path if isinstance(path, pd.DataFrame) else Path(path),
            options,
            human=several(human),
            scores=several(scores),
            pass_at=pass_at,
            group=group,
            agent_version=agent_version,
        )
    return Audit(report)


def audit_store(
    workspace: Workspace,
    options: AuditOptions,
    *,
    names: Sequence[str],
    models: Sequence[str],
    uniform: bool,
    fused: bool | None = None,
    publish: Existing | None = None,
    disagreements: int = DEFAULT_DISAGREEMENTS,
    reveal: bool = False,
) -> Audit:
    """Measure the store's judges, and show that it is being done. With `publish`, write their calibration files."""
    with status_line() as on_status:
        on_status("Measuring")
        options = replace(options, on_status=on_status)
        report = calibrate(
            workspace, options, names=names, models=models, fused=fused, uniform=uniform, publish=publish
        )
        return Audit.of_store(report, workspace, disagreements, reveal=reveal)
