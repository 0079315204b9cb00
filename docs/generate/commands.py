"""The page on commands, from their help texts."""

import inspect
from collections.abc import Iterator
from typing import Any, get_args

import typer

from docs.generate.markdown import UNDESCRIBED, bounds, link, prose, table
from docs.generate.source import details, split_default
from kappaloop.cli.app import app


def commands_page() -> Iterator[str]:
    root: Any = typer.main.get_command(app)
    jobs = root.sections()
    yield "# Commands"
    yield table(["Job", "Commands"], [(job, ", ".join(map(link, names))) for job, names in jobs.items()])
    yield details("cli")
    yield from ("## Exit codes", details("cli.output"))
    for job, names in jobs.items():
        yield f"## {job}"
        for name in names:
            yield from command_section(name, root.commands[name])


def command_section(name: str, command: Any) -> Iterator[str]:
    yield f"{'####' if ' ' in name else '###'} {name}"
    # Typer leaves what follows a form feed out of --help.
    summary, _, more = (command.help or UNDESCRIBED).partition("\f")
    if children := getattr(command, "commands", {}):
        yield from (prose(summary), prose(more))
        for inner, child in children.items():
            yield from command_section(f"{name} {inner}", child)
        return
    usage = [flag_form(each) for each in command.params if each.required or each.param_type_name == "argument"]
    yield f"```text\nkappaloop {name} {' '.join([*usage, '[OPTIONS]'])}\n```"
    yield prose(summary)
    yield table(["Option", "Meaning", "Default"], (flag_row(each, command) for each in command.params))
    yield prose(more)


def flag_form(flag: Any) -> str:
    """An option or argument as it is typed."""
    if flag.param_type_name == "argument":
        form = (flag.metavar or flag.name).upper() + ("..." if flag.nargs == -1 else "")
        return form if flag.required else f"[{form}]"
    return " / ".join([*flag.opts, *flag.secondary_opts]) if flag.is_flag else f"{flag.opts[0]} {flag.metavar}"


def flag_row(flag: Any, command: Any) -> list[str]:
    meaning, default = split_default(flag.help)
    declared = get_args(inspect.signature(command.callback).parameters[flag.name].annotation)[1]
    if declared.max is not None or declared.min not in (None, 0, 1):
        meaning += f" {bounds(ge=declared.min, le=declared.max).capitalize()}."
    if flag.default is True:
        default = f"`{flag.opts[0]}`"
    elif flag.default not in (None, "") and flag.default is not False:
        default = default or f"`{flag.default}`"
    return [f"`{flag_form(flag)}`", prose(meaning), "required" if flag.required else prose(default)]
