"""Finding the results of the judges that a caller names. A definition never gets those of another of its name."""

from collections.abc import Iterable
from pathlib import Path

from kappaloop.api.arguments import JudgeOrName, definitions_among, names_of
from kappaloop.core.arguments import OneOrMore, several
from kappaloop.core.errors import InputError, suggest
from kappaloop.core.judge import Judge
from kappaloop.files.cells import identifier
from kappaloop.judges.defining import JudgeDefinition
from kappaloop.store.store import open_store_if_any
from kappaloop.workflows.saved_judge.file import CALIBRATION_FOLDER, calibration_path
from kappaloop.workflows.saved_judge.saved import SavedJudge
from kappaloop.workflows.swept import current_judges
from kappaloop.workflows.workspace import Workspace


def swept_names(workspace: Workspace, judges: OneOrMore[JudgeOrName], models: OneOrMore[str] = ()) -> list[str]:
    """The judges' names. Each definition among them must be the version that was swept last on these models."""
    if definitions := definitions_among(judges):
        with open_store_if_any(workspace.store_path) as store:
            swept = current_judges(workspace, store) if store else []
        if models:
            swept = [judge for judge in swept if judge.model in several(models)]
        _refuse_other_versions(
            definitions, swept, were="swept last", fix="Sweep this one on each of the judge's models"
        )
    return names_of(judges)


def calibration_file(root: Path, judge: JudgeOrName) -> Path:
    """The file of a calibrated judge. A definition must be the version that was calibrated."""
    (name,) = map(identifier, names_of(judge))
    calibrated = sorted(path.stem for path in (root / CALIBRATION_FOLDER).glob("*.json"))
    if name not in calibrated:
        others = f" {suggest(name, calibrated)}" if calibrated else ""
        raise InputError(f"{name!r} is not calibrated. Sweep it, add labels, and run project.calibrate().{others}")
    path = calibration_path(root, name)
    if isinstance(judge, JudgeDefinition):
        saved = SavedJudge.load(path)
        _refuse_other_versions([judge], [saved.judge], were="calibrated", fix="Sweep and calibrate this one")
    return path


def _refuse_other_versions(
    definitions: Iterable[JudgeDefinition], judges: Iterable[Judge], *, were: str, fix: str
) -> None:
    by_name = {definition.name: definition for definition in definitions}
    for judge in judges:
        if judge.name in by_name and not by_name[judge.name].describes(judge):
            raise InputError(
                f"This definition of {judge.name} differs from the one that was {were}, which asks "
                f"{judge.rubric.question!r}. {fix}, or pass the name {judge.name!r} to use that one."
            )
