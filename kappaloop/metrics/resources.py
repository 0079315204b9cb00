"""Tokens and money, and the same task done by people."""

from kappaloop.core.errors import excerpt
from kappaloop.core.measurement import Value
from kappaloop.core.span import Span, Tokens
from kappaloop.core.verdict import Usage
from kappaloop.metrics.facts import MissingError
from kappaloop.metrics.oversight import escalation_step, fell_back
from kappaloop.metrics.run import RunFacts
from kappaloop.metrics.timing import model_calls

_OF_A_MESSAGE = "message-"  # How the id starts of a span that stands for a message of a chat log.


def input_tokens(run: RunFacts) -> int:
    return _recorded(run.once(_tokens).input, "input")


def output_tokens(run: RunFacts) -> int:
    return _recorded(run.once(_tokens).output, "output")


def _tokens(run: RunFacts) -> Tokens:
    return run.trace.tokens


def _recorded(count: int | None, kind: str) -> int:
    if count is None:
        raise MissingError(f"no {kind} tokens were recorded")
    return count


def cost(run: RunFacts) -> float:
    """The run's cost in dollars, with each model call at its own model's price.

    A cost in the log is used only where that cannot be worked out.
    """
    try:
        return _priced(run)
    except MissingError:
        if (logged := run.fact("cost")) is None:
            raise
        return float(logged)


def _priced(run: RunFacts) -> float:
    counted = [(span.model or run.trace.agent_model, span.tokens) for span in run.trace.spans if span.tokens]
    if not counted:
        raise MissingError("no tokens were recorded")
    if _lacks_tokens(run):
        raise MissingError("only some model calls' tokens were recorded")
    total = 0.0
    context = run.context
    for model, tokens in counted:
        if tokens.input is None:
            raise MissingError("a model call's input tokens were not recorded")
        price = context.prices.get(model or "") or context.prices.get("*") or (model and context.price_of(model))
        if not price:
            whose = f"the model {excerpt(model)}" if model else "a run that names no model"
            raise MissingError(f"no price is known for {whose}; give one with --price")
        if tokens.output is None and price.output:
            raise MissingError("a model call's output tokens were not recorded")
        usage = Usage(
            input_tokens=tokens.input,
            output_tokens=tokens.output or 0,
            cached_tokens=tokens.cached or 0,
            cache_written_tokens=tokens.cache_written or 0,
        )
        total += price.cost(usage) or 0.0
    return total


def _lacks_tokens(run: RunFacts) -> bool:
    """Whether some model call's tokens are in none of the run's counts.

    If only spans other than model calls and plans have counts, those are taken to be totals.
    """
    counted = [span for span in run.spans if span.tokens]
    by_id = {span.id: span for span in run.spans}
    if all(span.kind not in ("model", "plan") for span in counted):
        return False
    if all(span.id.startswith(_OF_A_MESSAGE) for span in counted):
        # Two turns in a row at the start are a canned greeting and the first reply.
        has_greeting = [step.role for step in run.trace.steps[:2]] == ["assistant"] * 2 and not run.turns[0].calls
        return not {turn.span_id for turn in run.turns[has_greeting:]} <= {span.id for span in counted}

    def is_counted(call: Span) -> bool:
        span = call
        seen = set[str]()
        while not span.tokens and span.parent in by_id and span.parent not in seen:
            seen.add((span := by_id[span.parent]).id)
        return bool(span.tokens) or any(_are_twins(call, other) for other in counted)

    return not all(call.tokens or call.status == "error" or is_counted(call) for call in run.once(model_calls))


def _are_twins(one: Span, other: Span) -> bool:
    """Whether two spans are the same model call, as seen by two tracers.

    One span then lies within the other, and only one of them keeps the tokens.
    """
    if one.name == other.name or not (one.started_at and one.ended_at and other.started_at and other.ended_at):
        return False
    lead = (other.started_at - one.started_at).total_seconds()
    lag = (one.ended_at - other.ended_at).total_seconds()
    return other.kind == "model" and lead * lag >= 0


def cost_per_success(run: RunFacts) -> Value:
    return Value(run.once(cost), run.needed_success())


def cost_vs_human(run: RunFacts) -> float:
    """The run's cost over `human.cost`. An escalation adds `human.cost`, and a fallback `human.fallback_cost`."""
    human = run.settings.human
    if human.cost is None:
        raise MissingError("metrics.human.cost is not set")
    fallback_cost = human.cost if human.fallback_cost is None else human.fallback_cost
    handed_over = human.cost if escalation_step(run) else fallback_cost if fell_back(run) else 0
    return float(run.once(cost) + handed_over) / human.cost


def steps_vs_human(run: RunFacts) -> float:
    """The run's calls over `human.steps`. An escalation or a fallback adds `human.steps` to them."""
    if run.settings.human.steps is None:
        raise MissingError("metrics.human.steps is not set")
    return len(run.actions) / run.settings.human.steps + bool(escalation_step(run) or fell_back(run))
