"""kinds.yaml: the list of kinds, which a model proposes and the user edits."""

from pathlib import Path

import yaml
from pydantic import Field, field_validator

from kappaloop.core.errors import InputError, excerpt, suggest
from kappaloop.core.failure_kinds import OTHER
from kappaloop.core.rubric import Frozen, Text
from kappaloop.files.cells import identifier
from kappaloop.files.documents import read_yaml, validate
from kappaloop.judges.defining import is_judge_name
from kappaloop.workflows.workspace import Workspace

FILE_NAME = "kinds.yaml"
MOST_KINDS = 30
_LIST_HEADING = f"""\
# Kinds of failure, as a model proposed them. Rename, reword, add and remove kinds, and then run `kappaloop kinds`.
# `model` gives one kind to each run that one of the `judges` fails. "{OTHER}" is always allowed.
"""
_JUDGE_HEADING = f"# Made from a kind in {FILE_NAME}. A run passes if it is free of the fault.\n"


class KindList(Frozen):
    """`kinds.yaml`: the kinds of failure that `kappaloop kinds` proposed, for you to edit."""

    model: Text
    """The model that gives each failed run a kind."""
    judges: tuple[Text, ...] = ()
    """The judges whose failures count. Default: all."""
    kinds: dict[Text, Text] = Field(min_length=1, max_length=MOST_KINDS)
    """A description under each kind's name, for up to 30 kinds. "other" is always allowed, and is not listed."""

    @field_validator("judges", mode="before")
    @classmethod
    def _allow_one_or_none(cls, given: object) -> object:
        return [given] if isinstance(given, str) else given or ()

    @field_validator("kinds", mode="before")
    @classmethod
    def _check_layout(cls, given: object) -> object:
        if not isinstance(given, dict):
            raise ValueError("write each kind on its own line as `name: description`, indented and with no dash")
        for name, description in given.items():
            if not isinstance(name, str):
                raise ValueError(f"YAML reads one name as {name!r}, and not as text; rename it, or put it in quotes")
            if not isinstance(description, str):
                raise ValueError(f"describe {excerpt(name)} in a sentence that follows its colon")
        return given

    @field_validator("kinds")
    @classmethod
    def _normalise_names(cls, given: dict[str, str]) -> dict[str, str]:
        kinds: dict[str, str] = {}
        for written, description in given.items():
            if not is_judge_name(name := identifier(written)):
                raise ValueError(f"give {excerpt(written)} a name of up to 64 letters, digits and _")
            if name == OTHER:
                raise ValueError(f"remove {OTHER!r}, which is always allowed")
            if name in kinds:
                raise ValueError(f"{name!r} is given twice; rename or remove one")
            kinds[name] = description
        return kinds


def list_path(workspace: Workspace) -> Path:
    return workspace.root / FILE_NAME


def read_list(workspace: Workspace) -> KindList | None:
    path = list_path(workspace)
    return validate(KindList, read_yaml(path), where=path) if path.exists() else None


def existing_list(workspace: Workspace) -> KindList:
    if (listed := read_list(workspace)) is None:
        raise InputError(f"There is no {FILE_NAME}. Run `kappaloop kinds` first.")
    return listed


def write_list(workspace: Workspace, listed: KindList) -> None:
    _create(list_path(workspace), _LIST_HEADING, listed.model_dump(mode="json"))


def write_judge(workspace: Workspace, listed: KindList, kind: str) -> Path:
    """Write a pass/fail judge that bears the kind's name. Raises InputError if there is a judge of that name."""
    if (name := identifier(kind)) not in listed.kinds:
        raise InputError(f"{FILE_NAME} has no kind {kind!r}. {suggest(kind, list(listed.kinds))}")
    if name in workspace.catalogue.names:
        raise InputError(f"There is already a judge named {name}. Use that one, or rename the kind in {FILE_NAME}.")
    definition = {
        "question": f"Is the run free of this fault? {listed.kinds[name]}",
        "levels": [
            {"score": 1, "name": "pass", "description": "The run does not show this fault, whatever else is wrong."},
            {"score": 0, "name": "fail", "description": "The run shows this fault at least once."},
        ],
    }
    path = workspace.root / "judges" / f"{name}.yaml"
    path.parent.mkdir(exist_ok=True)
    _create(path, _JUDGE_HEADING, definition)
    return path


def _create(path: Path, heading: str, document: object) -> None:
    """The user edits these files, so one that exists is never replaced."""
    text = heading + yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=120)
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
