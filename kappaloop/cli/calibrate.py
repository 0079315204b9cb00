"""kappaloop calibrate and kappaloop report, which take the same measurements."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from kappaloop.cli import options, output
from kappaloop.cli.audit_flags import AuditFlags
from kappaloop.core.errors import InputError
from kappaloop.files import kinds

Reveal = Annotated[
    bool, typer.Option("--reveal", help="Show the held-out labels too. A new version of a judge then needs fresh ones.")
]


def calibrate(
    *,
    audit: AuditFlags,
    out: Annotated[
        Path | None, typer.Option(help="With --table: write the rows to this file, each with its decision.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite a calibration file even if it rests on more labels.")
    ] = False,
    keep: Annotated[
        bool, typer.Option("--keep", help="Keep each file's judge and threshold. Only add the labels of new versions.")
    ] = False,
    verbose: Annotated[bool, typer.Option("--verbose", help="Show every figure of every judge.")] = False,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """Measure judges against labels, and decide what each is good for.

    Writes calibration/<judge>.json, which CalibratedJudge.load reads.

    \f
    It exits 0 whatever it decides about trust. Each option from --max-members to --share-right implies --panel.

    --json has `judges`, `choices` and `notes`. `judges` has an entry for each judge and model, or two if it was also
    swept with --fused. An entry has `uses`, their `promises`, `standing`, `trust`, `next_step`, and each figure as an
    estimate. `choices` names each judge's best model, and the cheapest one that is trusted.
    `standing` equals `trust`, unless the file was `edited` or the model has `changed`.

    | Figure | Is |
    |---|---|
    | `threshold`, `threshold_choice` | The lowest score that passes, and what a cost or a guarantee made of it |
    | `kappa` | Agreement on pass or fail, on labels that the threshold was not fitted to |
    | `kappa_at_pass_level` | The same, if scores pass at the level that people use |
    | `kappa_with_corrections` | The same, with labels corrected after a look at the verdicts. It leans high |
    | `weighted_kappa` | Agreement on the full scale, with credit for near misses. It needs graded labels |
    | `human_baseline` | On runs labelled twice: the judge's kappa with a person, two people's, and the difference |
    | `confusion`, `tpr`, `tnr` | The counts, and the shares of labelled passes and fails that the judge gets right |
    | `pass_rate`, `raw_pass_rate` | The share of scored runs that people would pass, and that the judge passes |
    | `position_bias` | After sweep --swap: the mean change in score, its p-value, and the share that flip |
    | `pairwise_bias`, `comparisons` | The results of [compare](#compare), with `people`'s own if they gave any |
    | `pairwise_kappa` | Agreement with people on pairs, with a tie as a third answer |
    | `probes`, `self_preference`, `findings` | The other tests for bias, and what was flagged |
    | `agent_versions`, `slices` | The pass rate of each agent version, and the kappa of each slice |
    | `step_kappa` | Agreement on wrong against correct, over all steps or calls |
    | `first_error_accuracy` | The share of runs whose first wrong step is people's. "No error" is an answer too |
    | `decisive_step_accuracy` | Where people named a decisive step, the share in which the judge names the same |
    | `step_kappa_baseline`, `first_error_baseline`, `decisive_step_baseline` | Those for judges that read nothing |
    | `unmarked_fails` | Fails that those leave out, because people named no step or agreed on none |
    | `attempt` | This version's place among those that were measured on these labels |
    """
    from kappaloop.display.progress import status_line
    from kappaloop.files import kinds
    from kappaloop.workflows.calibrate.publishing import existing_rule
    from kappaloop.workflows.calibrate.views import print_calibration
    from kappaloop.workflows.workspace import Workspace

    if out and not audit.table:
        raise InputError("--out needs --table.")
    if audit.table and (replace or keep):
        raise InputError(f"{'--keep' if keep else '--replace'} is about calibration files, and --table writes none.")
    existing = existing_rule(replace=replace, keep=keep, names_models=bool(audit.stored.model))
    output.check_output(out, audit.table, kind=kinds.DECISIONS)
    with status_line() as on_status:
        measured = audit.measure(Workspace.at(Path(), store=store), on_status, publish=existing, decisions=out)
    print_calibration(output.console_for(as_json), measured, verbose=verbose)
    output.finish(measured, as_json)


def report(
    *,
    out: Annotated[
        Path | None, typer.Option(help="The file to write. Default: report.html, or for Markdown standard output.")
    ] = None,
    form: Annotated[
        Literal["html", "md"] | None,
        typer.Option("--format", help="A page, or Markdown. Default: md if --out ends so, or else html."),
    ] = None,
    title: Annotated[str, typer.Option(help="The report's heading. Default: Judge audit.")] = "",
    note: Annotated[list[str] | None, typer.Option(help="A line to add, such as a credit. Repeat for more.")] = None,
    disagreements: Annotated[
        int,
        typer.Option(
            min=0, max=100, help="How many disagreements to show per judge. With 0 the page has no trace text."
        ),
    ] = 6,
    reveal: Reveal = False,
    audit: AuditFlags,
    store: options.StoreLocation = None,
    as_json: options.AsJson = False,
) -> None:
    """Write the audit as one HTML file, or as Markdown.

    It measures as calibrate does, calls no model, and changes no calibration file.

    \f
    --json has the `judges`, `choices` and `notes` of [calibrate](#calibrate), and `file` and `markdown`.
    """
    from kappaloop.display.progress import status_line
    from kappaloop.display.terminal import say
    from kappaloop.files.text import write_text
    from kappaloop.workflows.held_out import AFTER_A_REVEAL
    from kappaloop.workflows.report.audit import Audit, default_title
    from kappaloop.workflows.workspace import Workspace

    workspace = Workspace.at(Path(), store=store)
    is_markdown = form == "md" if form else out is not None and out.suffix.lower() in kinds.MARKDOWN.suffixes
    out = out if is_markdown else out or Path("report.html")
    output.check_output(out, audit.table or workspace.store_file, kind=kinds.MARKDOWN if is_markdown else kinds.PAGE)
    with status_line() as on_status:
        on_status("Measuring")
        measured = audit.measure(workspace, on_status, publish=None)
        shown = 0 if is_markdown else disagreements
        found = Audit(measured) if audit.table else Audit.of_store(measured, workspace, shown, reveal=reveal)
        on_status("Drawing")
        text = (found.to_markdown if is_markdown else found.to_html)(
            title=title or default_title(measured), notes=note or ()
        )
    if out:
        write_text(out, text)
        say(output.console_for(as_json), f"Wrote {out}")
    elif not as_json:
        print(text, end="")
    if found.is_revealed:
        say(output.console_for(as_json), AFTER_A_REVEAL, style="yellow")
    output.finish(found.report, as_json, file=out and str(out), markdown=text if is_markdown else None)
