"""kappaloop calibrate and kappaloop report, which take the same measurements."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from kappaloop.cli import panels, shared
from kappaloop.core.errors import InputError

if TYPE_CHECKING:
    from kappaloop.workflows.calibrate.assessment import CalibrationReport
    from kappaloop.workflows.workspace import Workspace

Judges = Annotated[list[str] | None, typer.Option(help="Only this judge. Repeat for more.")]
Models = Annotated[list[str] | None, typer.Option(help="Only this model. Repeat for more.")]
Fused = Annotated[bool | None, typer.Option("--fused/--no-fused", help="Only fused judges, or only the others.")]
KappaBar = Annotated[float | None, typer.Option(help="The kappa that earns trust. Default: 0.6.")]
Uniform = Annotated[
    bool, typer.Option("--uniform", help="Take all labels as one uniform sample, and ignore recorded ones.")
]
FalsePassCost = Annotated[float | None, typer.Option(help="Choose the cheapest threshold: a false pass's price.")]
FalseFailCost = Annotated[float | None, typer.Option(help="Choose the cheapest threshold: a false fail's price.")]
MaxFalsePass = Annotated[
    float | None, typer.Option(help="Choose a threshold that passes at most this share of fails, at 95% confidence.")
]
Slices = Annotated[
    list[str] | None, typer.Option("--slice", help="Split kappa by this metadata key or column. Repeat for more.")
]
Table = Annotated[Path | None, typer.Option(help="Measure the scores in this table, not the store's.")]
Human = Annotated[list[str] | None, typer.Option(help="With --table: a column of labels. Repeat for more.")]
Score = Annotated[list[str] | None, typer.Option(help="With --table: a column of scores. Repeat for more.")]
PassAt = Annotated[
    float | None, typer.Option(callback=shared.finite, help="With --table: the lowest label that passes.")
]
Group = Annotated[str | None, typer.Option(help="With --table: the column that groups related rows.")]
AgentVersion = Annotated[str | None, typer.Option(help="With --table: the column that names the agent's version.")]


def calibrate(
    context: typer.Context,
    judge: Judges = None,
    model: Models = None,
    fused: Fused = None,
    kappa_bar: KappaBar = None,
    uniform: Uniform = False,
    false_pass_cost: FalsePassCost = None,
    false_fail_cost: FalseFailCost = None,
    max_false_pass: MaxFalsePass = None,
    slices: Slices = None,
    table: Table = None,
    human: Human = None,
    score: Score = None,
    pass_at: PassAt = None,
    group: Group = None,
    agent_version: AgentVersion = None,
    panel: panels.Panel = False,
    max_members: panels.MaxMembers = None,
    max_price: panels.MaxPrice = None,
    price: panels.Prices = None,
    no_signals: panels.NoSignals = False,
    human_budget: panels.HumanBudget = None,
    target_kappa: panels.TargetKappa = None,
    cheap: panels.Cheap = None,
    out: Annotated[Path | None, typer.Option(help="With --table: repeat the rows here, with each decision.")] = None,
    seed: shared.Seed = 0,
    store: shared.Store = None,
    as_json: shared.AsJson = False,
) -> None:
    """Measure judges against labels, and decide on trust.

    Writes calibration/<judge>.json, which CalibratedJudge.load reads.
    """
    from kappaloop.display.progress import status_line
    from kappaloop.workflows.calibrate.views import print_calibration
    from kappaloop.workflows.workspace import Workspace

    if out and not table:
        raise InputError("--out needs --table.")
    shared.check_output(out, [table])
    with status_line() as on_status:
        measured = _measure(context, Workspace.at(Path(), store=store), on_status, publish=True, decisions=out)
    print_calibration(shared.console_for(as_json), measured)
    shared.finish(measured, as_json)


def report(
    context: typer.Context,
    out: Annotated[
        Path | None, typer.Option(help="The file to write. Default: report.html, or for Markdown standard output.")
    ] = None,
    form: Annotated[
        Literal["html", "md"] | None, typer.Option("--format", help="Default: md if --out ends so, or else html.")
    ] = None,
    title: Annotated[str, typer.Option(help="The report's heading. Default: Judge audit.")] = "",
    note: Annotated[list[str] | None, typer.Option(help="A line to add, such as a credit. Repeat for more.")] = None,
    disagreements: Annotated[
        int, typer.Option(min=0, max=100, help="How many to show for each judge. With 0 the page has no trace text.")
    ] = 6,
    judge: Judges = None,
    model: Models = None,
    fused: Fused = None,
    kappa_bar: KappaBar = None,
    uniform: Uniform = False,
    false_pass_cost: FalsePassCost = None,
    false_fail_cost: FalseFailCost = None,
    max_false_pass: MaxFalsePass = None,
    slices: Slices = None,
    table: Table = None,
    human: Human = None,
    score: Score = None,
    pass_at: PassAt = None,
    group: Group = None,
    agent_version: AgentVersion = None,
    panel: panels.Panel = False,
    max_members: panels.MaxMembers = None,
    max_price: panels.MaxPrice = None,
    price: panels.Prices = None,
    no_signals: panels.NoSignals = False,
    human_budget: panels.HumanBudget = None,
    target_kappa: panels.TargetKappa = None,
    cheap: panels.Cheap = None,
    seed: shared.Seed = 0,
    store: shared.Store = None,
    as_json: shared.AsJson = False,
) -> None:
    """Write the audit as one HTML file, or as Markdown.

    It measures as calibrate does, calls no model, and changes no calibration file.
    """
    from kappaloop.display.progress import status_line
    from kappaloop.display.terminal import say
    from kappaloop.files.text import write_text
    from kappaloop.workflows.report.audit import Audit
    from kappaloop.workflows.workspace import Workspace

    workspace = Workspace.at(Path(), store=store)
    is_markdown = form == "md" if form else out is not None and out.suffix.lower() == ".md"
    out = out if is_markdown else out or Path("report.html")
    shared.check_output(out, [table or workspace.store_file])
    with status_line() as on_status:
        on_status("Measuring")
        measured = _measure(context, workspace, on_status, publish=False)
        found = Audit(measured) if table else Audit.of_store(measured, workspace, 0 if is_markdown else disagreements)
        on_status("Drawing")
        title = title or ("Judge audit" if measured.assessments else "Agent runs")
        text = (found.to_markdown if is_markdown else found.to_html)(title=title, notes=note or ())
    if out:
        write_text(out, text)
        say(shared.console_for(as_json), f"Wrote {out}")
    elif not as_json:
        print(text, end="")
    if as_json:
        shared.print_json(
            {**found.report.as_json(), "file": out and str(out), "markdown": text if is_markdown else None}
        )


def _measure(
    context: typer.Context,
    workspace: "Workspace",
    on_status: Callable[[str], None],
    *,
    publish: bool,
    decisions: Path | None = None,
) -> "CalibrationReport":
    """Act on the options that the two commands share."""
    from kappaloop.workflows.calibrate import run as workflow
    from kappaloop.workflows.calibrate.from_table import calibrate_table

    given = context.params

    def refuse(why: str, *names: str) -> None:
        for name in names:
            if (given[name] is not False or name == "fused") and given[name] not in (None, (), []):
                raise InputError(f"--{name.replace('_', '-')} {why}.")

    bar = workspace.config.kappa_bar if given["kappa_bar"] is None else given["kappa_bar"]
    rule = workspace.threshold_rule(
        **{key: given[key] for key in ("false_pass_cost", "false_fail_cost", "max_false_pass")}
    )
    both = {"kappa_bar": bar, "rule": rule, "slices": given["slices"] or (), "seed": given["seed"]}
    both["panel"] = panels.options_from(given, on_status)
    if given["table"] is None:
        refuse("needs --table", "price", "human", "score", "pass_at", "group", "agent_version")
        names, models = given["judge"] or (), given["model"] or ()
        return workflow.calibrate(
            workspace,
            names=names,
            models=models,
            fused=given["fused"],
            uniform=given["uniform"],
            publish=publish,
            **both,
        )
    refuse("selects from the store, so it cannot go with --table", "judge", "model", "fused", "uniform")
    columns = {key: given[key] for key in ("human", "pass_at", "group", "agent_version")}
    return calibrate_table(Path(given["table"]), scores=given["score"], out=decisions, **columns, **both)
