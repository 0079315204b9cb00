"""Calibrating the judges in the store against its labels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from kappaloop.core.judge import Judge
from kappaloop.store.store import Store, open_store
from kappaloop.workflows.calibrate import publishing
from kappaloop.workflows.calibrate.assessment import Assessment, CalibrationReport, Choice, assess, choose
from kappaloop.workflows.calibrate.from_store import scores_in_store
from kappaloop.workflows.calibrate.kappa_change import with_effect_of_fusing
from kappaloop.workflows.calibrate.options import AuditOptions
from kappaloop.workflows.calibrate.publishing import Existing
from kappaloop.workflows.label_pool import Part, pools_of
from kappaloop.workflows.saved_judge.file import Calibration
from kappaloop.workflows.swept import swept_judges
from kappaloop.workflows.workspace import Workspace

if TYPE_CHECKING:
    from kappaloop.workflows.calibrate.panel_inputs import StoredPanelInputs


def calibrate(
    workspace: Workspace,
    options: AuditOptions | None = None,
    *,
    names: Sequence[str] = (),
    models: Sequence[str] = (),
    fused: bool | None = None,
    uniform: bool = False,
    publish: Existing | None = "weigh",
) -> CalibrationReport:
    """Measure the current version of each judge, and write each one's best to calibration/.

    `publish` says what becomes of a file that is there, and None writes nothing. `uniform` takes the labels as one
    uniform sample, however they were drawn.
    """
    options = options or AuditOptions.in_project(workspace)
    options = replace(options, slices=options.slices or workspace.config.slices)
    with open_store(workspace.store_path) as store:
        if not (publish or names or models or store.current_judges()) and store.measurements.definitions():
            return CalibrationReport([], [], [])  # A report can hold process metrics alone.
        judges = swept_judges(workspace, store, names, models, fused=fused)
        rivals_by_name = defaultdict(list)
        for assessment in assess_judges(workspace, store, judges, options, uniform=uniform):
            rivals_by_name[assessment.judged.name].append(assessment)
        # Everything is measured before a file is written, so that an error leaves them all as they were.
        proposals = [_propose(workspace, store, rivals, options) for rivals in rivals_by_name.values()]
        choices = [
            publishing.publish(workspace, store, choice, calibration, publish)
            if publish
            else publishing.beside_its_file(workspace, store, choice)
            for choice, calibration in proposals
        ]
    return CalibrationReport.of(choices)


def _propose(
    workspace: Workspace, store: Store, rivals: Sequence[Assessment], options: AuditOptions
) -> tuple[Choice, Calibration | None]:
    """Choose among the rivals for one question, and build the calibration of the one chosen."""
    name = rivals[0].judged.name
    if options.panel is None:
        choice = choose(name, rivals)
        return choice, _calibration_of(choice.lead, None)

    from kappaloop.workflows.calibrate.panel_inputs import stored_panel_inputs
    from kappaloop.workflows.calibrate.panels import with_panel

    stored = stored_panel_inputs(store, rivals, workspace.config.prices, signals=options.panel.signals)
    choice = with_panel(name, stored.panel_inputs, options.panel, options)
    return choice, _calibration_of(choice.lead, stored)


def assess_judges(
    workspace: Workspace,
    store: Store,
    judges: Sequence[Judge],
    options: AuditOptions,
    *,
    uniform: bool = False,
    part: Part = "certifying",
) -> list[Assessment]:
    """Measure each judge's stored verdicts against the stored labels."""
    pools = pools_of(workspace, store, judges, uniform=uniform, part=part)
    all_judged = scores_in_store(store, pools, options.slices, prices=workspace.config.prices)
    return with_effect_of_fusing(assess(all_judged, kappa_bar=options.kappa_bar, seed=options.seed, rule=options.rule))


def _calibration_of(chosen: Assessment, stored: "StoredPanelInputs | None") -> Calibration | None:
    """Build the content of the chosen judge's calibration file, or None if it has no labels.

    With no labels there is no evidence, and that must not overwrite a file that has some.
    """
    judged = chosen.judged
    results: dict[str, Any] = {
        "labels": chosen.evidence.n,
        "agent_versions": chosen.version_labels,
        "decision": chosen.decision,
        "evidence": chosen.evidence,
        "verdicts": judged.tally,
        "notes": judged.notes,
    }
    if stored and judged.panel:
        members, panel = stored.runnable(judged.panel.panel)
        return Calibration(combine="panel", members=members, panel=panel, escalation=judged.panel.escalation, **results)
    return Calibration(members=(judged.judge,), **results) if judged.judge and chosen.evidence.n else None
