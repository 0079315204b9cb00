"""The commands that settle an inconclusive gate with people's labels."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kappaloop.core.sample import sample_command
from kappaloop.core.version_labels import USUAL_TO_CONFIRM
from kappaloop.workflows.gate.conditions import Condition
from kappaloop.workflows.saved_judge.file import CALIBRATION_FOLDER


def version_to_label(conditions: Sequence[Condition]) -> tuple[str, int] | None:
    """The agent version that people should label next and how many runs, if that is the way to settle a condition."""
    open_ones = [each for each in conditions if each.needs_labels and each.confirmation]
    if not open_ones:
        return None
    first = min(open_ones, key=lambda each: each.is_confirmed)
    assert first.confirmation is not None
    size = USUAL_TO_CONFIRM
    if first.is_confirmed and (more := first.more):
        size = more.labels or (more.both[1] if more.both else size)
    return first.confirmation.to_label or "NAME", size


def labelling_commands(version: str, size: int, inputs: Sequence[Any], calibrations: Sequence[Path]) -> list[str]:
    """The loop that has people label one version. `inputs` hold its runs, which `check` does not store."""
    # An address may hold a secret, and runs in memory have no name.
    are_files = inputs and all(isinstance(each, str | Path) and os.path.exists(each) for each in inputs)  # noqa: PTH110
    runs = shlex.join(map(str, inputs)) if are_files else "RUNS"
    judges = " ".join(f"--calibration {shlex.quote(str(path))}" for path in calibrations or [Path(CALIBRATION_FOLDER)])
    return [
        f"kappaloop sweep {runs} {judges}",
        sample_command(version, size),
        "kappaloop labels push",
        "kappaloop labels pull",
        "kappaloop calibrate --keep",
    ]
