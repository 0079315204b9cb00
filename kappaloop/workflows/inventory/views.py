"""What a set of traces holds, for the terminal."""

from rich.console import Console

from kappaloop.display.terminal import columns, print_facts, say
from kappaloop.display.text import figure, printable
from kappaloop.workflows.inventory.run import FACTS, Inventory

_TOOLS_SHOWN = 8


def print_inventory(console: Console, inventory: Inventory) -> None:
    for name, prompt in inventory.prompts.items():
        console.rule(printable(name), align="left")
        say(console, f"{prompt}\n")
    if inventory.listed:
        table = columns("Trace", "Steps", "Calls", "Tokens in", "Tokens out", "Plan")
        for row in inventory.listed:
            counts = (row["steps"], len(row["tool_names"]), row["input_tokens"], row["output_tokens"])
            table.add_row(
                printable(row["id"]), *(figure(n, ",") for n in counts), "yes" if row["plan_present"] else "no"
            )
        console.print(table, "")
    if not inventory.prompts:
        _print_totals(console, inventory)
    for note in inventory.notes:
        say(console, note, style="yellow")


def _print_totals(console: Console, inventory: Inventory) -> None:
    total = inventory.traces
    tokens = inventory.tokens
    having = inventory.having
    commonest = [f"{name} {count:,}" for name, count in inventory.tools.most_common(_TOOLS_SHOWN)]
    other_facts = [fact for fact in FACTS if fact != "plan"]
    counts = {"in": tokens.input, "of them cached": tokens.cached, "out": tokens.output}
    tokens_used = ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count is not None)
    repeated = inventory.loader.repeated
    facts = {
        "Format": ", ".join(f"{name} ({count:,})" for name, count in inventory.loader.formats.most_common()),
        "Traces": f"{total:,}, not counting {repeated:,} repeated" if repeated else f"{total:,}",
        "Tool calls": f"{inventory.tools.total():,}, of which {inventory.failed_calls:,} are flagged as failed",
        "Tools": ", ".join(commonest) + (", ..." if len(inventory.tools) > _TOOLS_SHOWN else ""),
        "With a plan": f"{having['plan']:,} ({having['plan'] / total:.0%})" if total else "",
        "Tokens": f"{tokens_used}, recorded in {having['tokens']:,} of the traces" if tokens_used else "not recorded",
        "Also with": ", ".join(f"{fact} ({having[fact]:,})" for fact in other_facts if having[fact]),
        "None with": ", ".join(fact for fact in other_facts if not having[fact]),
    }
    print_facts(console, {name: value for name, value in facts.items() if value})
    table = columns("Judge", "Applies to", "Would shorten", "Missing in the rest")
    for name, reasons in inventory.lacking.items():
        missing = "\n".join(f"{count:,}: {reason}" for reason, count in reasons.most_common())
        applies = f"{total - reasons.total():,} of {total:,}"
        table.add_row(printable(name), applies, f"{inventory.shortened[name]:,}", missing)
    console.print("", table)
