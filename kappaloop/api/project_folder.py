"""What every method of a Project starts from: its folder, and the arguments that override the config."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from kappaloop.core.arguments import (
    PathLike,
    python_call,
)
from kappaloop.core.errors import InputError
from kappaloop.files.documents import validate
from kappaloop.judges.defining import JudgeDefinition
from kappaloop.traces.fields import FieldMap
from kappaloop.workflows.workspace import Workspace


class ProjectFolder:
    @python_call
    def __init__(
        self,
        folder: PathLike = ".",
        *,
        api_base: str | None = None,
        store: PathLike | None = None,
        fields: Mapping[str, str] | None = None,
    ) -> None:
        """Open the project in `folder`. The other arguments override the config.

        `api_base` is the address of your own server or gateway. `store` is a file, or a PostgreSQL URL. `fields` says
        where your records keep each fact, as in {"id": "run", "group": "task_id"}.
        """
        self._fields = None if fields is None else validate(FieldMap, fields, where="fields")
        self.folder = Path(folder).expanduser().absolute()
        self._api_base = api_base
        self._store = store
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{folder} is a file. Pass the project's folder, and hand traces to project.sweep().")
        self._workspace()  # A mistake in the config shows now, not in the first method.

    def _workspace(self, definitions: Sequence[JudgeDefinition] = ()) -> Workspace:
        """The folder as it is now. It is read for every call, so that an edit to a file counts at once."""
        return Workspace.at(self.folder, store=self._store, judges=definitions, fields=self._fields)
