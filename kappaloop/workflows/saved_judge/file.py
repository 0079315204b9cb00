"""The calibration file: a judge, its threshold and the evidence, as plain JSON."""

import datetime
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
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
from kappaloop.core.version_labels import VersionLabels, with_fresh
from kappaloop.files.documents import validate
from kappaloop.files.text import read_text, write_text
from kappaloop.workflows.saved_judge.rule import DecisionRule

CALIBRATION_FOLDER = "calibration"
FORMAT_VERSION = 4
# Each version only adds fields that have defaults, so the earlier ones read as they are.
_READABLE_VERSIONS = (1, 2, 3, FORMAT_VERSION)


class Calibration(Frozen):
    """The content of a calibration file: all that is needed to run a judge and to know what its verdicts are worth.

    Its threshold and decision rest on `labels`. `agent_versions` has those by version, and any fresh samples too.
    """

    format_version: Literal[1, 2, 3, 4] = 4
    date: datetime.date | None = None
    labels: int | None = None
    agent_versions: tuple[VersionLabels, ...] = ()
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

    @property
    def version_labels(self) -> tuple[VersionLabels, ...]:
        """The labels behind its pass rates. A file from before format 4 does not say which versions they were on."""
        if self.format_version >= 4:
            return self.agent_versions
        from kappaloop.calibration.version_labels import labels_in

        return tuple(labels_in(self.evidence))

    def with_fresh(self, samples: Sequence[VersionLabels]) -> Self:
        """A copy that also has these samples of single agent versions. Its threshold and decision stay."""
        return self._with_version_labels(with_fresh(self.version_labels, samples)) if samples else self

    def with_versions_as_in(self, other: Self) -> Self:
        """A copy whose unnamed labels have the versions that `other`, which rests on the same labels, gives them."""
        own, others = ([each for each in side.version_labels if not each.is_fresh] for side in (self, other))
        if any(each.agent_version for each in own) or not any(each.agent_version for each in others):
            return self
        return self._with_version_labels(with_fresh(others, self.version_labels))

    def _with_version_labels(self, samples: tuple[VersionLabels, ...]) -> Self:
        if samples == self.version_labels:
            return self
        update = {"format_version": FORMAT_VERSION, "labels": self.evidence.n, "agent_versions": samples}
        return self.model_copy(update=update)


class CalibrationFile(NamedTuple):
    """A file's content, and whether that has been changed since it was written."""

    calibration: Calibration
    edited: bool


def calibration_path(root: Path, name: str) -> Path:
    """Where the project in `root` keeps the calibration of a judge."""
    return root / CALIBRATION_FOLDER / f"{name}.json"


def write_calibration(path: Path, calibration: Calibration) -> None:
    """Write the file with today's date. One that already says the same is left as it is, with its own date."""
    with suppress(InputError):
        earlier, is_edited = read_calibration(path)
        if not is_edited and earlier.model_dump(exclude={"date"}) == calibration.model_dump(exclude={"date"}):
            return
    today = datetime.datetime.now(datetime.UTC).date()
    content = calibration.model_copy(update={"date": today}).model_dump(mode="json")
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
