"""The page on YAML files, from their models' fields."""

import inspect
from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from docs.generate.markdown import UNDESCRIBED, anchor, bounds, link, prose, table
from docs.generate.source import attribute_of, details, split_default
from kappaloop.core.lessons import Lessons
from kappaloop.core.period import length_of, length_text
from kappaloop.judges.defining import JudgeDefinition
from kappaloop.metrics.policy import Policy
from kappaloop.monitoring.dashboard_config import Layout
from kappaloop.monitoring.rules import Monitoring
from kappaloop.workflows.kinds.listed import KindList
from kappaloop.workflows.workspace import Config

YAML_FILES = {
    "The config file": Config,
    "A judge": JudgeDefinition,
    "A judge's lessons": Lessons,
    "The metrics policy": Policy,
    "Monitoring": Monitoring,
    "The dashboard": Layout,
    "Kinds of failure": KindList,
}
# The modules whose docstrings say what belongs to no command or key.
NOTES = {
    "The store": ["store"],
    "Environment variables": ["judges.endpoint", "platforms", "workflows.label.studio", "store.location"],
}


def config_page() -> Iterator[str]:
    yield "# Config"
    yield " · ".join(map(link, [*YAML_FILES, *NOTES]))
    yield details("files.documents")
    headings: dict[type, str] = {}
    for heading, model in YAML_FILES.items():
        yield f"## {heading}"
        yield from model_section(model, "", headings)
    for heading, modules in NOTES.items():
        yield from (f"## {heading}", *map(details, modules))


def model_section(model: type[BaseModel], path: str, headings: dict[type, str]) -> Iterator[str]:
    """A model's keys, and then those of each model inside it that has no section yet."""
    rows, inner = [], {}
    for name, field in model.model_fields.items():
        key = field.alias or name
        for place, found in models_in(field.annotation, path + key):
            if found not in headings:
                headings[found] = inner[found] = place
        hint = Annotated[field.annotation, *field.metadata] if field.metadata else field.annotation
        meaning, default = split_default(field.description or attribute_of(model, name)[1])
        takes = type_words(hint, headings)
        rows.append([f"`{key}`", takes, prose(meaning), prose(default) or default_of(field, takes)])
    yield prose(inspect.cleandoc(model.__doc__ or UNDESCRIBED))
    yield table(["Key", "Takes", "Meaning", "Default"], rows)
    for found, place in inner.items():
        yield f"### `{place}`"
        yield from model_section(found, f"{place}.", headings)


def models_in(hint: Any, place: str) -> Iterator[tuple[str, type[BaseModel]]]:
    if is_model(hint):
        yield place, hint
    for each in get_args(hint):
        yield from models_in(each, f"{place}.NAME" if get_origin(hint) is dict else place)


def is_model(hint: Any) -> bool:
    return get_origin(hint) is None and isinstance(hint, type) and issubclass(hint, BaseModel)


def type_words(hint: Any, headings: dict[type, str]) -> str:
    """What a key takes, in the words of someone who writes YAML."""
    kind, parts = get_origin(hint), get_args(hint)
    if kind is Annotated:
        if any(getattr(each, "func", None) is length_of for each in parts):
            return "duration"
        limits = {
            name: getattr(each, name) for each in parts for name in ("ge", "gt", "le", "lt") if hasattr(each, name)
        }
        return ", ".join(filter(None, [type_words(parts[0], headings), bounds(**limits)]))
    if kind in (Union, UnionType):
        kinds = [type_words(each, headings) for each in parts if each is not NoneType]
        return kinds[0] if len(kinds) == 1 else "values"
    if kind is Literal:
        return ", ".join(f"`{each}`" for each in parts)
    if kind is tuple:
        return f"list{', each with' if is_model(parts[0]) else ' of'} {type_words(parts[0], headings)}"
    if kind is dict:
        return f"names, each with {type_words(parts[1], headings)}"
    if is_model(hint):
        return f"[these keys](#{anchor(headings[hint])})"
    return {bool: "true or false", int: "whole number", float: "number", str: "text"}[hint]


def default_of(field: FieldInfo, takes: str) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if value in (None, "", (), {}) or isinstance(value, BaseModel | dict):
        return ""
    if takes == "duration":
        value = length_text(value)
    elif isinstance(value, tuple):
        value = f"[{', '.join(value)}]"
    elif not isinstance(value, str):
        value = f"{value:g}" if isinstance(value, float) else str(value).lower()
    return f"`{value}`" if len(value) < 80 else "built in"
