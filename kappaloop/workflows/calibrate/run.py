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
        rivals = defaultdict(list)
        listed = []
        choices = []
        for assessment in assessments:
            rivals[assessment.judged.name].append(assessment)
        for name, own in rivals.items():
            choice = choose(name, own)
            stored = None
            if panel:
                from kappaloop.workflows.calibrate.panel_inputs import stored_panel_inputs
                from kappaloop.workflows.calibrate.panels import with_panel

                stored = stored_panel_inputs(store, own, workspace.config.prices, signals=panel.signals)
                own, choice = with_panel(name, stored.panel_inputs, panel, options)
            listed += own
            choices.append((choice, _calibration_of(choice.best or max(own, key=lambda each: each.evidence.n), stored)))
    dropped = [
        c.name for c, new in choices if publish and new and not new.panel and _ships_panel(workspace.root, c.name)
    ]
    report = CalibrationReport.of(listed, [_publish(workspace.root, *each) if publish else each[0] for each in choices])
    advice = "" if panel else " To keep a panel, pass --panel, --human-budget or --target-kappa as before."
    report.notes.extend(f"calibration/{name}.json held a panel, and now holds one judge.{advice}" for name in dropped)
    return report


def assess_judges(
    workspace: Workspace, store: Store, judges: Sequence[Judge], options: AuditOptions, *, uniform: bool = False
) -> list[Assessment]:
    """Measure each judge's stored verdicts against the stored labels."""
    pools = pools_of(store, judges, uniform=uniform)
    all_judged = scores_in_store(store, pools, options.slices, prices=workspace.config.prices)
    return with_effect_of_fusing(assess(all_judged, kappa_bar=options.kappa_bar, seed=options.seed, rule=options.rule))


def outdated_files(workspace: Workspace, report: CalibrationReport) -> list[str]:
    """Name each calibration file that holds one of these judges at another threshold or trust."""
    measured = {each.judged.name for each in report.assessments if each.judged.panel}
    notes = [
        f"calibration/{each.name}.json holds a panel, which is not measured here. Pass the flags that made it."
        for each in report.choices
        if each.name not in measured and _ships_panel(workspace.root, each.name)
    ]
    for each in report.assessments:
        path = calibration_path(workspace.root, each.judged.name)
        with suppress(InputError):  # An absent or broken file ships nothing.
            shipped = read_calibration(path).calibration
            threshold = shipped.evidence.threshold
            trust = shipped.decision.trust
            is_same_judge = (each.judged.judge,) == shipped.members and not shipped.panel
            if is_same_judge and (threshold, trust) != (each.evidence.threshold, each.decision.trust):
                notes.append(
                    f"calibration/{path.name} differs from this report: it is {trust} at the threshold {threshold}. "
                    "Run calibrate and report with the same options."
                )
    return notes


def _ships_panel(root: Path, name: str) -> bool:
    with suppress(InputError):
        return read_calibration(calibration_path(root, name)).calibration.panel is not None
    return False


def _calibration_of(chosen: Assessment, stored: "StoredPanelInputs | None") -> Calibration | None:
    """With no labels there is no evidence, and it must not overwrite a file that has some."""
    judged = chosen.judged
    found = {
        "decision": chosen.decision,
        "evidence": chosen.evidence,
        "verdicts": judged.tally,
        "notes": judged.notes,
    }
    if stored and judged.panel:
        members, panel = stored.runnable(judged.panel.panel)
        return Calibration(combine="panel", members=members, panel=panel, escalation=judged.panel.escalation, **found)
    return Calibration(members=(judged.judge,), **found) if judged.judge and chosen.evidence.n else None


def _publish(root: Path, choice: Choice, calibration: Calibration | None) -> Choice:
    if calibration is None:
        return choice
    write_calibration(path := calibration_path(root, choice.name), calibration)
    return replace(choice, file=str(path))
