"""Print a sweep's results, a dry run's estimate and a bill in the terminal."""

from rich.console import Console

from kappaloop.display.terminal import columns, say
from kappaloop.display.text import dollars, figure, printable, spending
from kappaloop.workflows.sweep.costs import Bill, DryRun
from kappaloop.workflows.sweep.result import LineProblem, RepliesTaken, RequestsWritten, SweepResult

_LINE_PROBLEMS: dict[LineProblem, str] = {
    "unknown": "Unknown lines, which answer no request of this sweep",
    "repeated": "Repeated lines, whose request is answered in another line or in the store",
    "stale": "Stale lines, written before the run or the judge changed",
    "failed": "Failed lines",
    "incomplete": "Lines about a part of a run whose other parts are missing. Give all their files at once",
}


def print_sweep(console: Console, sweep: SweepResult) -> None:
    for model in dict.fromkeys(summary.model for summary in sweep.judges):
        say(console, model, style="bold")
        table = columns("Judge", "Mean score", "Traces")
        for summary in sweep.judges:
            if summary.model == model:
                table.add_row(printable(summary.name), figure(summary.mean_score), str(summary.tally))
        console.print(table, "")
    quoted = f" A model quoted one from {sweep.plans_quoted} more." if sweep.plans_quoted else ""
    say(console, f"Traces in which the agent wrote a plan: {sweep.traces_with_plan} of {sweep.traces}.{quoted}")
    say(console, f"Verdicts: {sweep.tally}. {sweep.reused} were already known.")
    say(console, f"Model calls: {sweep.usage.model_calls}, {spending(sweep.usage)}.")
    for note, count in sweep.notes.items():
        say(console, f"Note on {count} of the verdicts: {note}.")
    for warning in sweep.input.warnings:
        say(console, warning, style="yellow")
    for verdict in sweep.first_errors:
        say(console, f"Error from {verdict.judge} on {verdict.trace_id}: {verdict.reason}.", style="red")
    if sweep.first_errors and not sweep.replies:
        say(
            console,
            "Errors get no score. Run the same command again to retry only those; --out lists them all.",
        )
    if sweep.replies:
        _print_replies(console, sweep, sweep.replies)
    if sweep.stopped:
        missing = sweep.unfinished + sweep.tally.errors
        say(console, f"Stopped with {missing} verdicts still to obtain: {sweep.stopped}.", style="yellow")
        say(console, "The figures cover only the first traces. Run again to go on; each run has its own cap.")
    if sent := sweep.written_back:
        counts = {"there already": sent.unchanged, "with no score to write": sent.no_score}
        others = "".join(f", {count:,} {what}" for what, count in counts.items() if count)
        removed = f" Earlier scores that no longer hold, and were removed: {sent.removed:,}." if sent.removed else ""
        say(console, f"Verdicts on the platform: {sent.written:,} written{others}.{removed}")


def _print_replies(console: Console, sweep: SweepResult, replies: RepliesTaken) -> None:
    say(console, f"Replies read from the file: {replies.used:,}.")
    for problem, count in replies.counts.items():
        more = ["..."] if count > len(replies.places[problem]) else []
        lines = [f"{_LINE_PROBLEMS[problem]}: {count:,}.", *replies.places[problem], *more]
        say(console, "\n  ".join(lines), style="yellow")
    for model, count in replies.other_models.items():
        warning = f"Replies that name the model {model}: {count:,}. They are stored and priced as the one you named."
        say(console, warning, style="yellow")
    if missing := sweep.unfinished + sweep.tally.errors:
        say(console, f"Verdicts still to obtain: {missing:,}. To ask for only those, sweep again with --requests.")


def print_requests(console: Console, written: RequestsWritten) -> None:
    say(console, f"Requests in {written.file}: {written.requests:,}. No model was called, and nothing was stored.")
    if written.reused:
        say(console, f"Verdicts that are already known, and need no request: {written.reused:,}.")
    for (judge, reason), count in written.not_applicable.items():
        say(console, f"Verdicts of {judge} that are not applicable, and need no request: {count:,}. {reason}")
    if written.requests:
        say(console, "Store the results with the same command, and --replies FILE in place of --requests.")
    if written.searches:
        say(console, f"{written.searches:,} of them ask for a plan. Write the requests again once those are stored.")
    for warning in written.input.warnings:
        say(console, warning, style="yellow")


def print_dry_run(console: Console, run: DryRun) -> None:
    say(console, f"Dry run on {run.traces:,} traces. No model was called, and nothing was stored.", style="bold")
    say(console, f"Verdicts that cost nothing: {run.reused:,} already known, {run.not_applicable:,} not applicable.\n")
    print_bill(console, run.estimate, total="Estimate")
    say(
        console,
        "The number of tokens out is a guess, and leaves out the model's thinking and any retries. "
        "Use --max-cost to set a firm limit on spending.",
    )
    if run.searches:
        say(
            console,
            f"The estimate assumes that each of the {run.searches:,} searches finds a plan, which is then judged.",
        )
    for warning in run.input.warnings:
        say(console, warning, style="yellow")


def print_bill(console: Console, bill: Bill, *, total: str = "Total") -> None:
    for model, price in bill.prices.items():
        rates = f"${price.input:g} in and ${price.output:g} out per million tokens" if price else "no known price"
        say(console, f"{model}: {rates}", style="bold")
        table = columns("Judge", "Verdicts", "Tokens in", "Cached", "Tokens out", "Cost")
        for item in bill.items:
            if item.model != model:
                continue
            name = printable(item.name)
            usage = item.usage
            counts = (item.verdicts, usage.input_tokens, usage.cached_tokens, usage.output_tokens)
            table.add_row(
                f"{name} (fused)" if item.fused else name,
                *("unknown" if count is None else f"{count:,}" for count in counts),
                dollars(usage.cost).removeprefix("cost "),
            )
        console.print(table, "")
    say(console, f"{total}: {bill.usage.model_calls:,} model calls, {spending(bill.usage)}.")
    for model, price in bill.prices.items():
        if not price:
            say(console, f"For a cost, give dollars per million tokens: --price {model}=INPUT,OUTPUT")
