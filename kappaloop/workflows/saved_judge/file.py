"""The calibration file: a judge, its threshold and the evidence, as plain JSON."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from kappaloop.core.digest import digest
from kappaloop.core.errors import InputError
from kappaloop.core.evidence import Decision, Evidence
from kappaloop.core.judge import Judge
from kappaloop.core.panel import Escalation, Panel
from kappaloop.core.rubric import Frozen
from kappaloop.core.verdict import Tally
from kappaloop.files.documents import validate
from kappaloop.files.text import read_text, write_text
from kappaloop.workflows.saved_judge.rule import DecisionRule

CALIBRATION_FOLDER = "calibration"
FORMAT_VERSION = 3
# Each version only adds fields that have defaults, so the earlier ones read as they are.
_READABLE_VERSIONS = (1, 2, FORMAT_VERSION)


class Calibration(Frozen):
    """The content of a calibration file: all that is needed to run a judge and to know what its verdicts are worth."""

    format_version: Literal[1, 2, 3] = 3
    combine: Literal["single", "panel"] = "single"
    decision: Decision
    evidence: Evidence
    verdicts: Tally
    notes: tuple[str, ...] = ()
    members: tuple[Judge, ...] = Field(min_length=1)
    panel: Panel | None = None
    escalation: Escalation | None = None

    @model_validator(mode="after")
    def _check_members(self) -> Self:
        used = {each.member for each in self.panel.asked.values()} if self.panel else {0}
        if used != set(range(len(self.members))) or (self.combine == "panel") != bool(self.panel):
            raise ValueError("the members are not those that it asks. Restore the file")
        return self

    @property
    def rule(self) -> DecisionRule:
        if self.evidence.threshold is None:
            raise InputError(
                f"The calibration of {self.members[0].name} has no threshold. Run `kappaloop calibrate` again."
            )
        return DecisionRule(self.members, self.evidence.threshold, self.panel)


class CalibrationFile(NamedTuple):
    """A file's content, and whether that has been changed since it was written."""

    calibration: Calibration
    edited: bool


def calibration_path(root: Path, name: str) -> Path:
    """Where the project in `root` keeps the calibration of a judge."""
    return root / CALIBRATION_FOLDER / f"{name}.json"


def write_calibration(path: Path, calibration: Calibration) -> None:
    """Write the file. It has no timestamp, so the same evidence gives the same bytes."""
    content = calibration.model_dump(mode="json")
    write_text(path, json.dumps({**content, "checksum": _checksum(content)}, indent=2, ensure_ascii=False) + "\n")


def calibration_files(paths: Iterable[Path]) -> list[Path]:
    """List the files that these paths name, each once. A folder stands for the JSON files in it."""
    files_by_path = {path: sorted(path.glob("*.json")) if path.is_dir() else [path] for path in paths}
    if empty := [path for path, files in files_by_path.items() if not files]:
        raise InputError(f"{empty[0]} holds no calibration file. `kappaloop calibrate` writes them.")
    return list(dict.fromkeys(file for files in files_by_path.values() for file in files))


def read_calibration(path: Path) -> CalibrationFile:
    """Read the file, and tell whether its content has changed since it was written."""
    try:
        content = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). Restore it, or run `kappaloop calibrate`.") from None
    if not isinstance(content, dict) or "format_version" not in content:
        raise InputError(f"{path} is not a calibration file. `kappaloop calibrate` writes them to calibration/.")
    if content["format_version"] not in _READABLE_VERSIONS:
        raise InputError(f"{path} has format version {content['format_version']!r}. Upgrade kappaloop to read it.")
    checksum = content.pop("checksum", None)
    return CalibrationFile(validate(Calibration, content, where=path), edited=checksum != _checksum(content))


def _checksum(content: object) -> str:
    # Formatters rewrite 4.0 as 4, which should not count as an edit.
    return digest(json.loads(json.dumps(content), parse_int=float))
