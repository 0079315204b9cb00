"""Keeping a judge that was defined in code in the project, like one that was written in YAML."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from kappaloop.api.warn import warn
from kappaloop.core.digest import digest
from kappaloop.core.errors import InputError
from kappaloop.files.documents import read_yaml
from kappaloop.files.text import read_text, write_text
from kappaloop.judges.defining import JudgeDefinition
from kappaloop.judges.definitions import Catalogue
from kappaloop.store.store import open_store_if_any
from kappaloop.workflows.label_pool import OTHER_QUESTION, pools_of
from kappaloop.workflows.workspace import Workspace

_HEADER = "# Written by define_judge, which will replace it unless you edit it. Checksum: "


def _file_to_write(root: Path, definition: JudgeDefinition) -> Path | None:
    """Where to save a judge that was defined in code, or None if a hand-written file already says the same.

    A file that a person wrote or edited is never replaced.
    """
    name = definition.name or ""
    catalogue = Catalogue(root)
    existing = catalogue.file_of(name)
    if existing is None or _is_unedited(existing):
        return existing or root / "judges" / f"{name}.yaml"
    if _says_the_same(catalogue, Catalogue(root, [definition]), name):
        return None
    raise InputError(
        f"{existing} was written or edited by hand, and defines {name} differently. To use that file, pass "
        f"judges=[{name!r}]. To use your definition, delete the file or choose another name."
    )


@contextmanager
def saving_definitions(workspace: Workspace, definitions: Sequence[JudgeDefinition]) -> Iterator[None]:
    """Save, when a sweep ends in any way, each of these judges that it recorded. One that never started leaves none."""
    paths = [_file_to_write(workspace.root, definition) for definition in definitions]
    try:
        yield
    finally:
        if definitions:
            _save_those_swept(workspace, definitions, paths)


def _save_those_swept(
    workspace: Workspace, definitions: Sequence[JudgeDefinition], paths: Sequence[Path | None]
) -> None:
    with open_store_if_any(workspace.store_path) as store:
        if store is None:
            return
        for definition, path in zip(definitions, paths, strict=True):
            swept = list(filter(definition.describes, store.current_judges()))
            if swept and path:
                _write(path, definition)
            if any(
                note.startswith(OTHER_QUESTION) for pool in pools_of(workspace, store, swept[:1]) for note in pool.notes
            ):
                warn(
                    f"{definition.name} has labels that answer another question, and calibration will leave them out. "
                    "If the question was only reworded, give its earlier wording to define_judge as `reworded_from`."
                )


def _write(path: Path, definition: JudgeDefinition) -> None:
    # Every key is written, so that the judge stays the same if a default changes, and inherits from no built-in one.
    keys = definition.model_dump(mode="json", exclude={"settings", "reworded_from"}, exclude_none=True)
    if definition.reworded_from:
        keys["reworded_from"] = list(definition.reworded_from)
    keys["settings"] = definition.settings.model_dump(mode="json", exclude_unset=True)
    body = yaml.dump(keys, Dumper=_BlockDumper, sort_keys=False, allow_unicode=True, width=120)
    write_text(path, f"{_HEADER}{digest(keys)}\n{body}")


def _says_the_same(one: Catalogue, other: Catalogue, name: str) -> bool:
    first, second = (each.judge(name, "any/model", defaults={}, overrides={}) for each in (one, other))
    return first == second


def _is_unedited(path: Path) -> bool:
    first_line, *others = read_text(path).splitlines() or [""]
    has_own_comment = any(line.startswith("#") for line in others)
    return first_line == _HEADER + digest(read_yaml(path)) and not has_own_comment


class _BlockDumper(yaml.SafeDumper):
    """Writes a template line by line, as a person would."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)
