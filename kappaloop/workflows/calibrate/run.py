"""Calibrating the judges in the store against its labels."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from kappaloop.core.errors import InputError
from kappaloop.core.judge import Judge
from kappaloop.store.store import Store, open_store
from kappaloop.workflows.calibrate.assessment import Assessment, CalibrationReport, Choice, assess, choose
from kappaloop.workflows.calibrate.from_store import scores_in_store
from kappaloop.workflows.calibrate.kappa_change import with_effect_of_fusing
from kappaloop.workflows.calibrate.label_pool import pools_of
from kappaloop.workflows.calibrate.options import AuditOptions
from kappaloop.workflows.saved_judge.file import Calibration, calibration_path, read_calibration, write_calibration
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
    publish: bool = True,
) -> CalibrationReport:
    """Measure the version of each judge that was swept last. With `publish`, write each one's best to calibration/.

    `uniform` takes every label as one uniform sample, whatever samples were recorded.
    """
    options = options or AuditOptions.in_project(workspace)
    options = replace(options, slices=options.slices or workspace.config.slices)
    panel = options.panel
    with open_store(workspace.store_path) as store:
        if not (publish or names or models or store.current_judges()) and store.measurements.definitions():
            return CalibrationReport([], [], [])  # A report can hold process metrics alone.
        judges = swept_judges(store, names, models, fused=fused)
        assessments = assess_judges(workspace, store, judges, options, uniform=uniform)
        rivals_by_name = defaultdict(list)
        listed = []
        proposed = []
        for assessment in assessments:
            rivals_by_name[assessment.judged.name].append(assessment)
        for name, rivals in rivals_by_name.items():
            choice = choose(name, rivals)
            stored = None
            if panel:
                from kappaloop.workflows.calibrate.panel_inputs import stored_panel_inputs
                from kappaloop.workflows.calibrate.panels import with_panel

                stored = stored_panel_inputs(store, rivals, workspace.config.prices, signals=panel.signals)
                rivals, choice = with_panel(name, stored.panel_inputs, panel, options)
            listed += rivals
            chosen = choice.best or max(rivals, key=lambda rival: rival.evidence.n)
            proposed.append((choice, _calibration_of(chosen, stored)))
    if not publish:
        return CalibrationReport.of(listed, [choice for choice, _ in proposed])
    # Look before the files are overwritten.
    replaced_panels = [
        choice.name
        for choice, calibration in proposed
        if calibration and not calibration.panel and _file_holds_panel(workspace.root, choice.name)
    ]
    choices = [_publish(workspace.root, choice, calibration) for choice, calibration in proposed]
    report = CalibrationReport.of(listed, choices)
    advice = "" if panel else " To keep a panel, pass --panel, --human-budget or --target-kappa as before."
    report.notes.extend(
        f"calibration/{name}.json held a panel, and now holds one judge.{advice}" for name in replaced_panels
    )
    return report


def assess_judges(
    workspace: Workspace, store: Store, judges: Sequence[Judge], options: AuditOptions, *, uniform: bool = False
) -> list[Assessment]:
    """Measure each judge's stored verdicts against the stored labels."""
    pools = pools_of(store, judges, uniform=uniform)
    all_judged = scores_in_store(store, pools, options.slices, prices=workspace.config.prices)
    return with_effect_of_fusing(assess(all_judged, kappa_bar=options.kappa_bar, seed=options.seed, rule=options.rule))


def outdated_files(workspace: Workspace, report: CalibrationReport) -> list[str]:
    """Write a note for each calibration file that does not match the report.

    Such a file holds one of these judges at another threshold or trust, or a panel that the report does not measure.
    """
    measured_panels = {each.judged.name for each in report.assessments if each.judged.panel}
    notes = [
        f"calibration/{each.name}.json holds a panel, which is not measured here. Pass the flags that made it."
        for each in report.choices
        if each.name not in measured_panels and _file_holds_panel(workspace.root, each.name)
    ]
    for assessment in report.assessments:
        path = calibration_path(workspace.root, assessment.judged.name)
        with suppress(InputError):  # An absent or broken file has nothing to differ from the report.
            saved = read_calibration(path).calibration
            threshold = saved.evidence.threshold
            trust = saved.decision.trust
            is_same_judge = (assessment.judged.judge,) == saved.members and not saved.panel
            if is_same_judge and (threshold, trust) != (assessment.evidence.threshold, assessment.decision.trust):
                notes.append(
                    f"calibration/{path.name} differs from this report: it is {trust} at the threshold {threshold}. "
                    "Run calibrate and report with the same options."
                )
    return notes


def _file_holds_panel(root: Path, name: str) -> bool:
    with suppress(InputError):
        return read_calibration(calibration_path(root, name)).calibration.panel is not None
    return False


def _calibration_of(chosen: Assessment, stored: "StoredPanelInputs | None") -> Calibration | None:
    """Build the content of the chosen judge's calibration file, or None if it has no labels.

    With no labels there is no evidence, and that must not overwrite a file that has some.
    """
    judged = chosen.judged
    results = {
        "decision": chosen.decision,
        "evidence": chosen.evidence,
        "verdicts": judged.tally,
        "notes": judged.notes,
    }
    if stored and judged.panel:
        members, panel = stored.runnable(judged.panel.panel)
        return Calibration(combine="panel", members=members, panel=panel, escalation=judged.panel.escalation, **results)
    return Calibration(members=(judged.judge,), **results) if judged.judge and chosen.evidence.n else None


def _publish(root: Path, choice: Choice, calibration: Calibration | None) -> Choice:
    if calibration is None:
        return choice
    path = calibration_path(root, choice.name)
    write_calibration(path, calibration)
    return replace(choice, file=str(path))
