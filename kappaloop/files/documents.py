"""YAML and JSON documents, checked against a model, with errors that name the key.

In each of these files an unknown key is an error, and so is a key that is given twice. A YAML file may be up to 1 MB,
and a template or procedure up to 5 MB. A duration is written as 30m, 6h, 1d or 2w. Put a regular expression in single
quotes.
"""

from collections.abc import Collection, Hashable
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

import yaml
from pydantic import BaseModel, ValidationError

from kappaloop.core.errors import InputError, excerpt
from kappaloop.files.text import read_text

Model = TypeVar("Model", bound=BaseModel)


class _UniqueKeyLoader(yaml.SafeLoader):
    """A YAML loader that refuses a key that is given twice.

    PyYAML keeps the last of two equal keys, which would drop a setting without a word.
    """

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_yaml(path: Path, *, texts: Collection[str] = ()) -> dict[str, Any]:
    """Read a YAML mapping. An empty file is an empty one.

    With `texts`, the names of its entries and their values under those keys stay as they were typed. YAML would read
    No as false, 12:30 as 750 and 00501 as 321.
    """
    try:
        loader = _UniqueKeyLoader(read_text(path, max_megabytes=1))
        root = loader.get_single_node()
        if texts and isinstance(root, yaml.MappingNode):
            root.value = [(_as_typed(name), _with_texts(entry, texts)) for name, entry in root.value]
        document = loader.construct_document(root) if root else None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(
            f"{path}{line}: not valid YAML: {error.problem}. "
            "Indent with spaces, and put quotes around text that holds ': '."
        ) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML: {error}") from None
    if not isinstance(document, dict | None):
        raise InputError(f"{path}: expected lines of the form `key: value`.")
    return document or {}


def _with_texts(entry: yaml.Node, keys: Collection[str]) -> yaml.Node:
    if isinstance(entry, yaml.MappingNode):
        entry.value = [(key, _as_typed(value) if str(key.value) in keys else value) for key, value in entry.value]
    return entry


def _as_typed(node: yaml.Node) -> yaml.Node:
    if isinstance(node, yaml.SequenceNode):
        return yaml.SequenceNode(node.tag, list(map(_as_typed, node.value)), node.start_mark)
    if isinstance(node, yaml.ScalarNode) and node.tag.endswith((":bool", ":int", ":float", ":timestamp")):
        return yaml.ScalarNode(yaml.SafeLoader.DEFAULT_SCALAR_TAG, node.value, node.start_mark)
    return node


def validate(model: type[Model], data: object, *, where: object) -> Model:
    """Build `model` from `data`, or say which keys of the document at `where` are wrong."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems = []
        for problem in error.errors()[:3]:
            key = ".".join(
                str(part + 1) if isinstance(part, int) else part for part in problem["loc"] if part != "[key]"
            )
            if problem["type"] == "extra_forbidden":
                keys = _keys_at(model, problem["loc"][:-1])
                message = "unknown key; correct or remove it"
                if keys:
                    message += f" (known keys: {', '.join(keys)})"
            elif problem["type"] == "missing":
                message = "this key is missing; add it"
            else:
                message = problem["msg"].removeprefix("Value error, ")
                if isinstance(problem["input"], str | int | float):
                    message += f", not {excerpt(problem['input'])}"
            problems.append(f"{key}: {message}" if key else message)
        raise InputError(f"{where}: {'. '.join(problems)}.") from None


def _keys_at(kind: Any, place: tuple[int | str, ...]) -> list[str]:
    """The keys of the model that a document of type `kind` has at `place`."""
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        fields = {field.alias or name: field for name, field in kind.model_fields.items()}
        if not place:
            return list(fields)
        return _keys_at(fields[place[0]].annotation, place[1:]) if place[0] in fields else []
    inside = place[1:] if get_origin(kind) in (dict, list, tuple) else place
    return next(filter(None, (_keys_at(each, inside) for each in get_args(kind))), [])
