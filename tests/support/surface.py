"""What other programs can rely on, as plain data: flags, the keys of JSON documents, and exported signatures."""

import dataclasses
import inspect

import typer

import kappaloop
from kappaloop.cli.app import app


def commands():
    """Every command by its full name, such as "labels push". The program itself has the empty name."""
    root = typer.main.get_command(app)
    found = {"": root}
    for name, command in root.commands.items():
        found[name] = command
        found |= {f"{name} {inner}": child for inner, child in getattr(command, "commands", {}).items()}
    return found


def flags():
    """For each command, a line for each of its options and arguments."""
    return {name: sorted(map(_describe_flag, command.params)) for name, command in commands().items()}


def _describe_flag(flag):
    is_option = flag.param_type_name == "option"
    facts = {
        "/".join([*flag.opts, *flag.secondary_opts]) if is_option else "argument": True,
        "required": flag.required,
        "repeats": flag.multiple or flag.nargs == -1,
        "takes no value": is_option and flag.is_flag,
        f"default {flag.default}": flag.default is not None,
    }
    return ", ".join(text for text, holds in facts.items() if holds)


def key_paths(document, path=""):
    """The path of every key in a JSON document. The items of a list share one path."""
    if isinstance(document, list):
        return {found for item in document for found in key_paths(item, path)}
    if isinstance(document, dict):
        inner = {found for key, value in document.items() for found in key_paths(value, f"{path}/{key}")}
        return inner | {f"{path}/{key}" for key in document}
    return set()


def signatures():
    """The parameters of each exported function and method, and None for each field and property."""
    found = {}
    for name in kappaloop.__all__:
        exported = getattr(kappaloop, name)
        if isinstance(exported, type) and issubclass(exported, Exception):
            found |= {f"{name} is a {base.__name__}": None for base in exported.__mro__}
            continue
        found[name] = _parameters(exported)
        if dataclasses.is_dataclass(exported):
            found |= {f"{name}.{field.name}": None for field in dataclasses.fields(exported)}
        for member, value in inspect.getmembers(exported) if isinstance(exported, type) else ():
            if not member.startswith("_") or member in ("__call__", "__getitem__"):
                found[f"{name}.{member}"] = _parameters(value) if callable(value) else None
    return found


def _parameters(function):
    return [
        f"{each.name}, {each.kind.description}" + ("" if each.default is each.empty else f", default {each.default!r}")
        for each in inspect.signature(function).parameters.values()
    ]
