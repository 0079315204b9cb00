"""The flags that several commands share, alone and in groups."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

if TYPE_CHECKING:
    from kappaloop.metrics.measuring import Measurer
    from kappaloop.traces.loader import Loader
    from kappaloop.workflows.workspace import Workspace


def finite(value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise typer.BadParameter("give an ordinary number.")
    return value


def positive(value: float | None) -> float | None:
    if (value := finite(value)) is not None and value <= 0:
        raise typer.BadParameter("give a number above 0.")
    return value


AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document, and all else on standard error.")]
StoreLocation = Annotated[
    str | None,
    typer.Option(metavar="FILE|URL", help="The store: a file or postgresql://... Default: .kappaloop/store.db."),
]
Seed = Annotated[int, typer.Option(min=0, help="The random seed used to compute the 95% intervals.")]
ApiBase = Annotated[str | None, typer.Option(metavar="URL", help="The address of your own server or gateway.")]
Concurrency = Annotated[int | None, typer.Option(min=1, help="How many model calls to make at once. Default: 8.")]
Limit = Annotated[int | None, typer.Option(min=1, help="Judge only the first N traces.")]
ScoreOnly = Annotated[
    bool,
    typer.Option(
        "--score-only", help="Ask for a score with no explanation, and refine it from the token's probabilities."
    ),
]
JudgeNames = Annotated[
    list[str] | None,
    typer.Option(help="A judge to run. Repeat for more. Default: the config's, or the default four and your own."),
]
ModelNames = Annotated[list[str] | None, typer.Option(help="A LiteLLM model, or local/<id>. Repeat for more.")]
UseReference = Annotated[bool, typer.Option("--reference", help="Score against each trace's reference calls.")]
Calibrations = Annotated[
    list[Path] | None, typer.Option(help="A calibration file, or a folder of them. Repeat for more.")
]
AllowUntrusted = Annotated[
    bool, typer.Option("--allow-untrusted", help="Use a judge even if it has not earned this use, or was edited.")
]
MaxTraceChars = Annotated[
    int | None, typer.Option(min=500, help="Shorten traces with more characters than this, and mark the cuts.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Estimate calls, tokens and cost; ask nothing.")]
MaxCost = Annotated[
    float | None, typer.Option(min=0, callback=finite, help="Spend at most this many dollars in this run.")
]
ModelPrices = Annotated[
    list[str] | None,
    typer.Option(metavar="[MODEL=]IN,OUT", help="Dollars per million tokens, in place of LiteLLM's list."),
]
TraceInputs = Annotated[
    list[str],
    typer.Argument(
        help="Trace files, folders, globs or URLs; - for standard input; or phoenix://PROJECT, mlflow://EXPERIMENT, "
        "langfuse:// or langsmith://PROJECT, which take a period and a limit as in '...?since=7d&until=1h&limit=500'."
    ),
]


@dataclass(frozen=True)
class ReadingFlags:
    """How trace files are read."""

    format: Annotated[
        str | None, typer.Option(metavar="NAME", help="The traces' format, or module:function. Default: detected.")
    ] = None
    skip_bad: Annotated[bool, typer.Option("--skip-bad", help="Count records that cannot be read, and go on.")] = False
    reference_file: Annotated[
        Path | None, typer.Option(help="A file with the calls of a correct run, or the expected answer, for each task.")
    ] = None
    join_sessions: Annotated[
        bool | None, typer.Option(help="Read the turns of each session as one run.", show_default=False)
    ] = None

    def loader(self, workspace: "Workspace", *, reused_ids: bool = False) -> "Loader":
        return workspace.loader(
            format=self.format,
            skip_bad=self.skip_bad,
            references=self.reference_file,
            reused_ids=reused_ids,
            join_sessions=self.join_sessions,
        )


@dataclass(frozen=True)
class JudgeFlags:
    """How judges are asked."""

    score_only: ScoreOnly = False
    reference: UseReference = False
    procedure: Annotated[Path | None, typer.Option(help="Score against the operating procedure in this file.")] = None
    max_trace_chars: MaxTraceChars = None
    find_plans: Annotated[
        bool, typer.Option("--find-plans", help="Where no rule finds a run's plan, have a model quote it.")
    ] = False

    def settings(self) -> dict[str, Any]:
        from kappaloop.workflows.workspace import given_settings

        return given_settings(**vars(self))


@dataclass(frozen=True)
class MeasuringFlags:
    """How process metrics are measured."""

    match: Annotated[
        Literal["arguments", "name"] | None,
        typer.Option(help="Match calls to the reference on name and arguments, or on name alone. Default: arguments."),
    ] = None
    policy: Annotated[Path | None, typer.Option(help="A YAML file of tool permissions and argument limits.")] = None
    price: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[MODEL=]IN,OUT", help="The agent's dollars per million tokens, in place of LiteLLM's list."
        ),
    ] = None

    def measurer(self, workspace: "Workspace") -> "Measurer":
        from kappaloop.core.price import Price
        from kappaloop.workflows.measure.run import measurer_of
        from kappaloop.workflows.sweep.costs import read_prices

        prices: dict[str, Price] = {}
        for text in self.price or ():
            prices |= read_prices([text], [text.rpartition("=")[0].strip() or "*"])
        return measurer_of(workspace, match=self.match, policy=self.policy, prices=prices)


def first_flag_given(group: object) -> str | None:
    """The first flag of a group that the user set, for a command that cannot use it."""
    for name, value in vars(group).items():
        if value is not None and value is not False and value != []:
            return f"--{name.replace('_', '-')}"
    return None
