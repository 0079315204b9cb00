"""Keeping a judge that was defined in code in the project, like one that was written in YAML."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import yaml

from kappaloop.api.arguments import definitions_among
from kappaloop.api.warn import warn
from kappaloop.core.arguments import several
from kappaloop.core.digest import digest
from kappaloop.core.errors import InputError
from kappaloop.core.judge import Judge
from kappaloop.core.label import Label
from kappaloop.files.documents import read_yaml
from kappaloop.files.text import read_text, write_text
from kappaloop.judges.defining import JudgeDefinition
from kappaloop.judges.definitions import Catalogue
from kappaloop.store.store import Store, open_store_if_any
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
        with open_store_if_any(workspace.store_path) if definitions else nullcontext() as store:
            for definition, path in zip(definitions, paths, strict=True):
                if store and any(map(definition.describes, store.current_judges())):
                    if path:
                        _write(path, definition)
                    _warn_of_labels_for_another_wording(store, definition)


def refuse_other_versions(given: object, judges: Iterable[Judge], *, were: str, fix: str) -> None:
    """Refuse to answer for a definition among `given` with the results of another one of its name."""
    definitions = {definition.name: definition for definition in definitions_among(several(given))}
    for judge in judges:
        if judge.name in definitions and not definitions[judge.name].describes(judge):
            raise InputError(
                f"This definition of {judge.name} differs from the one that was {were}, which asks "
                f"{judge.rubric.question!r}. {fix}, or pass the name {judge.name!r} to use that one."
            )


def _write(path: Path, definition: JudgeDefinition) -> None:
    # Every key is written, so that the judge stays the same if a default changes, and inherits from no built-in one.
    keys = definition.model_dump(mode="json", exclude={"settings"}, exclude_none=True)
    keys["settings"] = definition.settings.model_dump(mode="json", exclude_unset=True)
    body = yaml.dump(keys, Dumper=_BlockDumper, sort_keys=False, allow_unicode=True, width=120)
    write_text(path, f"{_HEADER}{digest(keys)}\n{body}")


def _warn_of_labels_for_another_wording(store: Store, definition: JudgeDefinition) -> None:
    labels = (each for each in store.answers() if isinstance(each, Label) and each.judge == definition.name)
    version = definition.rubric.version
    if count := sum(label.rubric_version != version and not label.of_pair for label in labels):
        warn(
            f"{count:,} labels of {definition.name} were given under another wording, and calibration will count those "
            "that fit its scale. If this is a different question, give the judge a different name."
        )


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
