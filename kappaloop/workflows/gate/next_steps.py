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


def reading_flags(*, format: str | None, skip_bad: bool, references: Any, join_sessions: bool | None) -> list[str]:
    """The flags with which a sweep reads the same runs as a check that was given these options."""
    flags = ["--format", format] if format else []
    flags += ["--skip-bad"] if skip_bad else []
    if references:
        flags += ["--reference-file", str(references) if _is_file(references) else "FILE"]
    if join_sessions is not None:
        flags.append("--join-sessions" if join_sessions else "--no-join-sessions")
    return flags


def labelling_commands(
    version: str, size: int, inputs: Sequence[Any], calibrations: Sequence[Path], flags: Sequence[str]
) -> list[str]:
    """The loop that has people label one version. `inputs` hold its runs, which `check` does not store."""
    runs = [*map(str, inputs)] if inputs and all(map(_is_file, inputs)) else ["RUNS"]
    judges = " ".join(f"--calibration {shlex.quote(str(path))}" for path in calibrations or [Path(CALIBRATION_FOLDER)])
    return [
        f"kappaloop sweep {shlex.join([*runs, *flags])} {judges}",
        sample_command(version, size),
        "kappaloop labels push",
        "kappaloop labels pull",
        "kappaloop calibrate --keep",
    ]


def _is_file(given: Any) -> bool:
    """Only a file is named in a command. An address may hold a secret, and what is in memory has no name."""
    return isinstance(given, str | Path) and os.path.exists(given)  # noqa: PTH110
