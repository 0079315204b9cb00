"""Whether the agent planned, and whether it kept replanning."""

from itertools import pairwise

from kappaloop.core.trace import Step
from kappaloop.metrics.facts import MissingError
from kappaloop.metrics.run import RunFacts


def plan_present(run: RunFacts) -> bool:
    if run.trace.plan is None:
        run.need_text()
    return run.trace.plan is not None


def plan_thrash(run: RunFacts) -> int:
    """How often the agent changed its plan from one turn to the next, with no new call in between.

    A change does not count if the user spoke between the two plans, since that is reason enough for it.
    """
    if run.trace.plan is None:
        raise MissingError("the run has no plan")
    plan_in = run.context.plan_in
    done = set[object]()
    turns = []
    calls_of: dict[int, list[object]] = {}
    for action in run.actions:
        if not plan_in(Step(role="assistant", calls=(action.call,))):
            calls_of.setdefault(action.step, []).append((action.call.name, action.arguments))
    for number, step in enumerate(run.trace.steps, start=1):
        if step.role in ("assistant", "user"):
            calls = calls_of.get(number, [])
            turns.append((plan_in(step).split() if step.role == "assistant" else [], not done.issuperset(calls)))
            done.update(calls)
    return sum(
        bool(first and second) and first != second and not acted for (first, acted), (second, _) in pairwise(turns)
    )
