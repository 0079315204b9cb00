"""What a set of traces holds, for the terminal."""

from rich.console import Console

from kappaloop.display.terminal import columns, print_facts, say
from kappaloop.display.text import figure, printable
from kappaloop.workflows.inventory.run import FACTS, Inventory

_TOOLS_SHOWN = 8


def print_inventory(console: Console, found: Inventory) -> None:
    for name, prompt in found.prompts.items():
        console.rule(printable(name), align="left")
        say(console, f"{prompt}\n")
    if found.listed:
        table = columns("Trace", "Steps", "Calls", "Tokens in", "Tokens out", "Plan")
        for row in found.listed:
            counts = (row["steps"], len(row["tool_names"]), row["input_tokens"], row["output_tokens"])
            table.add_row(
                printable(row["id"]), *(figure(n, ",") for n in counts), "yes" if row["plan_present"] else "no"
            )
        console.print(table, "")
    if not found.prompts:
        _print_totals(console, found)
    for note in found.loader.notes:
        say(console, note, style="yellow")


def _print_totals(console: Console, found: Inventory) -> None:
    total = found.traces
    tokens = found.tokens
    having = found.having
    commonest = [f"{name} {count:,}" for name, count in found.tools.most_common(_TOOLS_SHOWN)]
    others = [fact for fact in FACTS if fact != "plan"]
    counts = {"in": tokens.input, "of them cached": tokens.cached, "out": tokens.output}
    spent = ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count is not None)
    facts = {
        "Format": ", ".join(f"{name} ({count:,})" for name, count in found.loader.formats.most_common()),
        "Traces": f"{total:,}"
        + (f", not counting {found.loader.repeated:,} repeated" if found.loader.repeated else ""),
        "Tool calls": f"{found.tools.total():,}, of which {found.failed_calls:,} are flagged as failed",
        "Tools": ", ".join(commonest) + (", ..." if len(found.tools) > _TOOLS_SHOWN else ""),
        "With a plan": f"{having['plan']:,} ({having['plan'] / total:.0%})" if total else "",
        "Tokens": f"{spent}, recorded in {having['tokens']:,} of the traces" if spent else "not recorded",
        "Also with": ", ".join(f"{fact} ({having[fact]:,})" for fact in others if having[fact]),
        "None with": ", ".join(fact for fact in others if not having[fact]),
    }
    print_facts(console, {name: value for name, value in facts.items() if value})
    table = columns("Judge", "Applies to", "Missing in the rest")
    for name, reasons in found.lacking.items():
        missing = "\n".join(f"{count:,}: {reason}" for reason, count in reasons.most_common())
        table.add_row(printable(name), f"{total - reasons.total():,} of {total:,}", missing)
    console.print("", table)
