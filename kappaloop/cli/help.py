"""How --help lists the commands, and names the values of their options."""

import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from typer.core import TyperGroup


class CommandList(TyperGroup):
    """Lists each command with the whole first paragraph of its help, which Typer would cut off."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        for command in self.commands.values():
            hints = inspect.signature(command.callback).parameters if command.callback else {}
            for flag in command.params:
                # Typer would show Python's own type, such as <list[str]>.
                if flag.param_type_name == "option" and not flag.metavar and flag.name in hints:
                    flag.metavar = _value_word(hints[flag.name].annotation)

    def sections(self) -> Mapping[str, Sequence[str]]:
        return {"Commands": list(self.commands)}

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for heading, names in self.sections().items():
            summaries = [(name.ljust(width), (self.commands[name].help or "").partition("\n\n")[0]) for name in names]
            with formatter.section(heading):
                formatter.write_dl(summaries)


class CommandsByJob(CommandList):
    """Lists the commands under the job that they do, in the order in which a user meets them."""

    def sections(self) -> Mapping[str, Sequence[str]]:
        return {
            "The main path": ["sweep", "sample", "studio", "labels", "calibrate", "report", "check"],
            "Get started": ["demo", "init", "traces"],
            "Read the runs": ["runs", "show", "view", "kinds"],
            "Test and improve a judge": ["probe", "compare", "improve", "versions", "queue", "cost"],
            "Measure and monitor the agent": ["metrics", "history", "drift", "monitor", "incidents", "dashboard"],
            "Statistics on a table of your own": ["agreement", "swap"],
            "Delete customers' text": ["forget"],
        }


def _value_word(hint: Any) -> str | None:
    """What stands for an option's value, or None if it takes none."""
    if get_origin(hint) is Literal:
        return "|".join(get_args(hint))
    if parts := get_args(hint):
        return _value_word(parts[0])
    return {int: "N", float: "X", Path: "PATH", str: "TEXT"}.get(hint)
