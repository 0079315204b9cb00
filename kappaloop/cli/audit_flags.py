"""The flags that kappaloop calibrate and kappaloop report share."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kappaloop.cli import options
from kappaloop.core.errors import InputError

if TYPE_CHECKING:
    from kappaloop.core.progress import OnStatus
    from kappaloop.workflows.calibrate.assessment import CalibrationReport
    from kappaloop.workflows.calibrate.options import PanelOptions
    from kappaloop.workflows.calibrate.publishing import Existing
    from kappaloop.workflows.workspace import Workspace


@dataclass(frozen=True)
class StoreFlags:
    """Which of the store's judges are measured."""

    judge: Annotated[list[str] | None, typer.Option(help="Only this judge. Repeat for more.")] = None
    model: Annotated[list[str] | None, typer.Option(help="Only this model. Repeat for more.")] = None
    fused: Annotated[
        bool | None,
        typer.Option(
            "--fused/--no-fused", help="Only the judges that shared one call (sweep --fused), or only the others."
        ),
    ] = None
    uniform: Annotated[
        bool,
        typer.Option(
            "--uniform", help="Treat all labels as one plain random sample, and ignore how samples were drawn."
        ),
    ] = False


@dataclass(frozen=True)
class ThresholdFlags:
    """How the pass threshold is chosen."""

    false_pass_cost: Annotated[
        float | None, typer.Option(help="What it costs to pass a bad run. Picks the threshold whose errors cost least.")
    ] = None
    false_fail_cost: Annotated[
        float | None,
        typer.Option(help="What it costs to fail a good run. Picks the threshold whose errors cost least."),
    ] = None
    max_false_pass: Annotated[
        float | None,
        typer.Option(help="Choose a threshold that passes at most this share of bad runs, with 95% confidence."),
    ] = None


@dataclass(frozen=True)
class ColumnFlags:
    """What the columns of a table mean."""

    human: Annotated[list[str] | None, typer.Option(help="With --table: a column of labels. Repeat for more.")] = None
    score: Annotated[list[str] | None, typer.Option(help="With --table: a column of scores. Repeat for more.")] = None
    pass_at: Annotated[
        float | None, typer.Option(callback=options.finite, help="With --table: the lowest label that passes.")
    ] = None
    group: Annotated[str | None, typer.Option(help="With --table: the column that groups related rows.")] = None
    agent_version: Annotated[
        str | None, typer.Option(help="With --table: the column that names the agent's version.")
    ] = None


@dataclass(frozen=True)
class PanelFlags:
    """Whether and how several judges are combined. Any of these flags implies --panel."""

    panel: Annotated[
        bool,
        typer.Option(
            "--panel", help="Also combine the judges into a panel, and keep whichever does best on unseen labels."
        ),
    ] = False
    max_members: Annotated[
        int | None, typer.Option(min=1, help="The most verdicts that a panel may ask for on each trace.")
    ] = None
    max_price: Annotated[
        float | None,
        typer.Option(
            min=0, callback=options.finite, help="The most that a panel may cost, in dollars per 1,000 traces."
        ),
    ] = None
    price: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=X", help="With --table: a score's dollars per 1,000 rows.")
    ] = None
    no_signals: Annotated[bool, typer.Option("--no-signals", help="Keep process metrics out of the panel.")] = False
    human_budget: Annotated[
        float | None,
        typer.Option(
            help="Leave the runs that the judge is unsure of to people, up to this share of all (0.8 at most)."
        ),
    ] = None
    target_kappa: Annotated[
        float | None,
        typer.Option(help="Leave enough unsure runs to people for the judge to reach this kappa on the rest."),
    ] = None
    cheap: Annotated[
        str | None,
        typer.Option(help="The model or column to ask first, before the rest of the panel. Default: the cheapest."),
    ] = None
    share_right: Annotated[
        float | None,
        typer.Option(help="Take a vote of two or three judges, with this share of its decisions guaranteed right."),
    ] = None

    def panel_options(self) -> "PanelOptions | None":
        from kappaloop.workflows.calibrate.options import PanelOptions

        if not options.first_flag_given(self):
            return None
        return PanelOptions(
            max_members=self.max_members,
            max_price=self.max_price,
            prices=dict(map(_column_price, self.price or ())),
            signals=not self.no_signals,
            human_budget=self.human_budget,
            target_kappa=self.target_kappa,
            cheap=self.cheap,
            share_right=self.share_right,
        )


@dataclass(frozen=True, kw_only=True)
class AuditFlags:
    """What is measured, and how."""

    stored: StoreFlags
    kappa_bar: Annotated[
        float | None,
        typer.Option(help="The agreement with people (kappa) that a judge needs to be trusted. Default: 0.6."),
    ] = None
    threshold: ThresholdFlags
    slices: Annotated[
        list[str] | None, typer.Option("--slice", help="Split kappa by this metadata key or column. Repeat for more.")
    ] = None
    table: Annotated[Path | None, typer.Option(help="Measure the scores in this table, not the store's.")] = None
    columns: ColumnFlags
    panel: PanelFlags
    seed: options.Seed = 0

    def measure(
        self,
        workspace: "Workspace",
        on_status: "OnStatus",
        *,
        publish: "Existing | None",
        decisions: Path | None = None,
    ) -> "CalibrationReport":
        """Calibrate the table if one is named, and otherwise the store's judges."""
        from kappaloop.workflows.calibrate.from_table import calibrate_table
        from kappaloop.workflows.calibrate.options import AuditOptions
        from kappaloop.workflows.calibrate.run import calibrate

        self._refuse_flags_of_the_other_source()
        audit_options = AuditOptions.in_project(
            workspace,
            kappa_bar=self.kappa_bar,
            rule=workspace.threshold_rule(**vars(self.threshold)),
            slices=self.slices or (),
            seed=self.seed,
            panel=self.panel.panel_options(),
            on_status=on_status,
        )
        if self.table:
            return calibrate_table(
                self.table,
                audit_options,
                human=self.columns.human or (),
                scores=self.columns.score or (),
                pass_at=self.columns.pass_at,
                group=self.columns.group,
                agent_version=self.columns.agent_version,
                out=decisions,
            )
        return calibrate(
            workspace,
            audit_options,
            names=self.stored.judge or (),
            models=self.stored.model or (),
            fused=self.stored.fused,
            uniform=self.stored.uniform,
            publish=publish,
        )

    def _refuse_flags_of_the_other_source(self) -> None:
        if self.table is None:
            if flag := "--price" if self.panel.price else options.first_flag_given(self.columns):
                raise InputError(f"{flag} needs --table.")
        elif flag := "--no-fused" if self.stored.fused is False else options.first_flag_given(self.stored):
            raise InputError(f"{flag} selects from the store, so it cannot go with --table.")


def _column_price(text: str) -> tuple[str, float]:
    column, _, number = text.rpartition("=")
    try:
        price = float(number.strip().removeprefix("$"))
    except ValueError:
        price = math.nan
    if not (column and 0 <= price < math.inf):
        raise InputError(f"--price {text}: write a column and its dollars per 1,000 rows, as in --price small=0.40")
    return column.strip(), price
