"""Label Studio's JSON, JSON-MIN and CSV exports, read into one shape."""

import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from kappaloop.core.errors import InputError
from kappaloop.files import cells
from kappaloop.files.documents import validate
from kappaloop.files.table import MAX_TABLE_MEGABYTES, read_table
from kappaloop.files.text import read_text

CSV_COLUMNS = ("id", "annotation_id", "annotator")
_RENAMED_DATA = "_data_"
_ANSWER_KEYS = ("choices", "rating", "text", "number")
# The server reads its clock once for each of a new annotation's two times.
_SECONDS_OF_ONE_SAVE = 0.2


class Annotation(BaseModel):
    """One submission. `result` is as the server stored it, unchecked."""

    model_config = ConfigDict(allow_inf_nan=False)

    id: int
    completed_by: int | str | None = None
    updated_by: Any = None
    email: str | None = None
    was_cancelled: bool | None = False
    lead_time: float | None = None
    created_at: datetime | None = None
    updated_at: datetime | None = None
    result: Any = None

    @model_validator(mode="before")
    @classmethod
    def _unpack_user(cls, given: Any) -> Any:
        """Split the annotator into `completed_by` and `email`.

        A user is an id, an address, or an object with both, depending on the export.
        """
        user = given.get("completed_by") if isinstance(given, dict) else None
        if isinstance(user, dict):
            return {**given, "completed_by": user.get("id"), "email": user.get("email")}
        if isinstance(user, str):
            number = cells.number(user)
            return {**given, "email": user} if number is None else {**given, "completed_by": number}
        return given

    @property
    def edited_by_another(self) -> bool:
        """Whether an account other than its author's last changed this annotation.

        The community edition lets any account edit any annotation, and keeps its first author's name.
        """
        return isinstance(self.updated_by, int) and self.completed_by not in {None, self.updated_by}

    @property
    def was_saved_again(self) -> bool:
        if self.created_at is None or self.updated_at is None:
            return False
        return self.updated_at.timestamp() - self.created_at.timestamp() > _SECONDS_OF_ONE_SAVE

    def values(self, control: str) -> list[str]:
        results = self.result if isinstance(self.result, list) else []
        return _texts(
            [each.get("value") for each in results if isinstance(each, dict) and each.get("from_name") == control]
        )


class Task(BaseModel):
    id: int
    data: dict[str, Any]
    annotations: list[Annotation] = []
    drafts: list[Any] = []

    def field(self, name: str) -> str:
        """A data field as text. An export renames one that shares its name with a control."""
        value = self.data.get(f"{_RENAMED_DATA}{name}", self.data.get(name))
        return "" if value is None else str(value)


def read_export(path: Path) -> list[Task]:
    if path.suffix.lower() == ".json":
        try:
            return parse_export(json.loads(read_text(path, max_megabytes=MAX_TABLE_MEGABYTES)), where=path)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not valid JSON ({error}). Export it from Label Studio again.") from None
    table = read_table(path, CSV_COLUMNS)
    names = [cells.identifier(name.lstrip("_")) for name in table.header]
    names = [f"_{name}" if given.startswith("_") else name for name, given in zip(names, table.header, strict=True)]
    return [
        validate(Task, _nest(dict(zip(names, row, strict=True))), where=f"{path}, line {line}")
        for line, row in zip(table.lines, table.rows, strict=True)
    ]


def parse_export(document: object, *, where: object) -> list[Task]:
    """Read the content of a JSON or JSON-MIN export."""
    if not isinstance(document, list) or not all(isinstance(record, dict) for record in document):
        raise InputError(f"{where} is not a list of Label Studio tasks. Export the project as JSON.")
    return [
        validate(Task, record if isinstance(record.get("data"), dict) else _nest(record), where=f"{where}, entry {n}")
        for n, record in enumerate(document, start=1)
    ]


def _nest(row: Mapping[str, Any]) -> dict[str, Any]:
    """Turn a row of a flat export into a task of the nested form.

    A flat export has a row per annotation, with data fields and controls side by side.
    """
    given = {name: value for name, value in row.items() if value not in ("", None)}
    annotation = {
        "id": given.get("annotation_id"),
        "completed_by": given.get("annotator"),
        "lead_time": cells.number(str(given.get("lead_time"))),
        # A spreadsheet rewrites times in the local style, which cannot be read back with certainty.
        "updated_at": given.get("updated_at") if "T" in str(given.get("updated_at")) else None,
        "result": [{"from_name": name, "value": value} for name, value in given.items()],
    }
    return {"id": given.get("id"), "data": given, "annotations": [annotation] if "annotation_id" in given else []}


def _texts(value: object) -> list[str]:
    """The plain values in a cell or a result: 4, "4", {"choices": ["4"]} and [{"rating": 4}] are all ["4"]."""
    if isinstance(value, str) and value.startswith(("[{", '["', '{"')):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, dict):
        value = [value[key] for key in _ANSWER_KEYS if key in value]
    if isinstance(value, list):
        return [text for inner in value for text in _texts(inner)]
    return [] if value is None or not str(value).strip() else [str(value).strip()]
