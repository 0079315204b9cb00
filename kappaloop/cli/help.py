"""The list of commands in --help."""

from collections.abc import Mapping, Sequence
from typing import Any

from typer.core import TyperGroup


class CommandList(TyperGroup):
    """Lists each command with the whole first paragraph of its help, which Typer would cut off."""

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
