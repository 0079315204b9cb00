"""Auditing the judges in a store, or the scores in a table, from Python."""

import os
from collections.abc import Sequence
from pathlib import Path

from kappaloop.core.evidence import DEFAULT_KAPPA_BAR
from kappaloop.core.threshold_rule import ThresholdRule
from kappaloop.workflows.calibrate.from_table import calibrate_table
from kappaloop.workflows.calibrate.options import AuditOptions, PanelOptions
from kappaloop.workflows.calibrate.run import calibrate
from kappaloop.workflows.report.audit import DEFAULT_DISAGREEMENTS, Audit
from kappaloop.workflows.workspace import Workspace


def audit(
    folder: str | os.PathLike[str] = ".",
    *,
    judges: str | Sequence[str] = (),
    models: str | Sequence[str] = (),
    slices: str | Sequence[str] = (),
    kappa_bar: float | None = None,
    rule: ThresholdRule | None = None,
    uniform: bool = False,
    disagreements: int = DEFAULT_DISAGREEMENTS,
    seed: int = 0,
    store: str | None = None,
    panel: bool = False,
) -> Audit:
    """Audit the judges in a project's store, as `kappaloop report` does. It calls no model and writes no file."""
    workspace = Workspace.at(Path(folder), store=store)
    options = AuditOptions.in_project(
        workspace,
        kappa_bar=kappa_bar,
        rule=rule,
        slices=_several(slices),
        seed=seed,
        panel=PanelOptions() if panel else None,
    )
    report = calibrate(
        workspace, options, names=_several(judges), models=_several(models), uniform=uniform, publish=False
    )
    return Audit.of_store(report, workspace, disagreements)


def audit_table(
    path: str | os.PathLike[str],
    *,
    human: str | Sequence[str],
    scores: str | Sequence[str],
    pass_at: float,
    group: str | None = None,
    agent_version: str | None = None,
    slices: str | Sequence[str] = (),
    kappa_bar: float = DEFAULT_KAPPA_BAR,
    rule: ThresholdRule | None = None,
    seed: int = 0,
    panel: bool = False,
) -> Audit:
    """Audit scores that any tool made, as `kappaloop report --table` does. The arguments name columns."""
    return Audit(
        calibrate_table(
            Path(path),
            AuditOptions(
                kappa_bar=kappa_bar,
                rule=rule or ThresholdRule(),
                slices=_several(slices),
                seed=seed,
                panel=PanelOptions() if panel else None,
            ),
            human=_several(human),
            scores=_several(scores),
            pass_at=pass_at,
            group=group,
            agent_version=agent_version,
        )
    )


def _several(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names
