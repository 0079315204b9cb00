"""A run's first plan and its revisions. What is a plan depends on what the agent did before and after saying it."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from kappaloop.core.span import Span
from kappaloop.core.trace import Plan, Step
from kappaloop.traces.messages.conversation import frozen
from kappaloop.traces.plans.in_data import (
    THINK,
    adds_an_item,
    as_plan_text,
    is_about_items,
    is_agents_own_list,
    item_in_call,
    may_plan,
    plan_in_call,
    sets_a_list,
)
from kappaloop.traces.plans.in_text import Stated, opening_list, stated_plan
from kappaloop.traces.plans.wording import is_work
from kappaloop.traces.values import mapping

_PROGRESS_MARK = re.compile(r"\[[ xX-]\]|[(\[](?:done|completed?|in[ _]progress|pending|next|todo)[)\]]", re.IGNORECASE)
_CLOSING_TOOLS = frozenset({"final_answer", "finish", "submit", "attempt_completion", "done"})
# The share of words that a plan in the steps has in common with the log's own field, if it is the same plan.
_SAME_PLAN = 0.5
_STEPS_TO_RESUME = 20


class _Setting(NamedTuple):
    """Where a step stands in its run. If it neither `goes_on` to work nor `awaits_user`, it ends the run."""

    has_acted: bool
    goes_on: bool
    awaits_user: bool


# Where the agent goes on to work, what it did before makes no difference.
_WITH_A_CALL = _Setting(has_acted=False, goes_on=True, awaits_user=False)


def find_plans(
    declared: Any, task: str, steps: Sequence[Step], spans: Sequence[Span]
) -> tuple[Plan | None, tuple[Plan, ...]]:
    """The first plan, which is the log's `plan` field if it has one, and each change that its author made to it.

    Another agent's plan is for its own part of the work, and revises nothing.
    """
    written = _written_plans(task, steps, _planning_spans(spans) if spans else set())
    given = as_plan_text(declared) if declared else ""
    if not written:
        return _plan(given) if given else None, ()
    first = _plan(given) if given else written[0]
    if len(written) == 1 and not given:
        return first, ()
    latest = _words(first.text)
    author = next(step.agent for step in steps if step.role == "assistant")
    if not given or _overlap(latest, _words(written[0].text)) >= _SAME_PLAN:
        author = _author(written[0], steps)
        latest = _words(written.pop(0).text)
    revisions = []
    for plan in written:
        if _author(plan, steps) == author and (words := _words(plan.text)) != latest:
            revisions.append(plan)
            latest = words
    return first, tuple(revisions)


def plan_in(step: Step) -> str:
    """The plan that a step of a planning agent states or revises, or empty text."""
    return _stated_in(step, "", _WITH_A_CALL)


def _written_plans(task: str, steps: Sequence[Step], planning_spans: set[str]) -> list[Plan]:
    """Every plan that an agent wrote, in order."""
    plans: list[Plan] = []
    unlabelled = None
    has_acted = adds_items = False
    for number, step in enumerate(steps, start=1):
        has_tool = False
        acts = step.role == "tool"
        for call in step.calls:
            if may_plan(call.name):
                has_tool = True
                adds_items = adds_items or adds_an_item(call.name)
            else:
                acts = True
        if step.role == "assistant" and (step.text or step.reasoning or has_tool):
            words = f"{step.reasoning}\n{step.text}" if step.reasoning else step.text
            # Most steps have no plan, and this check is far quicker than the search.
            may_state = has_tool or "plan" in words or "Plan" in words or "PLAN" in words or 's"' in words
            text = _stated_in(step, task, _setting(steps, number, has_acted)) if may_state else ""
            if text and plans and _only_ticks(step, text, plans[-1]):
                text = ""
            if text or (step.span_id in planning_spans and (text := step.text.strip())):
                plans.append(_plan(text, number))
            elif not (has_acted or unlabelled or plans) and "\n" in words and _setting(steps, number, False).goes_on:
                unlabelled = _opening_list(step, number, task)
        has_acted = has_acted or acts
    if adds_items:
        plans = sorted([*plans, *_item_lists(steps)], key=lambda plan: plan.step or 0)
    return [unlabelled, *plans] if unlabelled and not _leads_up_to(plans, steps) else plans


def _leads_up_to(plans: Sequence[Plan], steps: Sequence[Step]) -> bool:
    """Whether a plan with a label came before any action. An earlier list with none is then only a draft of it."""
    return bool(plans) and not any(map(_acts, steps[: (plans[0].step or 1) - 1]))


def _plan(text: str, step: int | None = None) -> Plan:
    return frozen(Plan, {"text": text, "step": step, "quoted_by": None})


def _acts(step: Step) -> bool:
    return step.role == "tool" or any(not may_plan(call.name) for call in step.calls)


def _setting(steps: Sequence[Step], number: int, has_acted: bool) -> _Setting:
    calls = steps[number - 1].calls
    if calls and not (has_acted and calls[0].name in _CLOSING_TOOLS):
        return _WITH_A_CALL
    following = steps[number] if number < len(steps) and not calls else None
    awaits_user = following is not None and following.role == "user"
    goes_on = following is not None and not awaits_user
    # Once the work is done, a user who only says thanks does not set the agent going again.
    if has_acted and awaits_user:
        awaits_user = any(step.calls for step in steps[number : number + _STEPS_TO_RESUME])
    return _Setting(has_acted, goes_on, awaits_user)


def _only_ticks(step: Step, text: str, latest: Plan) -> bool:
    """Whether a call that merges into the list holds nothing that the list lacks."""
    merges = any(mapping(call.arguments).get("merge") is True for call in step.calls)
    return merges and set(_words(text)) <= set(_words(latest.text))


def _stated_in(step: Step, task: str, setting: _Setting) -> str:
    for call in step.calls:
        if sets_a_list(call.name) and (from_tool := plan_in_call(call)):
            return from_tool
        if call.name == THINK and (noted := stated_plan(str(mapping(call.arguments).get("thought")), task)):
            return noted.text if is_work(noted.text) else ""
    # What the agent thinks is addressed to nobody, and its answer is the work that follows.
    thought = stated_plan(step.reasoning, task) if step.reasoning else None
    if thought and _is_for_the_agent(thought, setting._replace(goes_on=setting.goes_on or bool(step.text))):
        return thought.text
    stated = stated_plan(step.text_before_calls, task)
    return stated.text if stated and _is_for_the_agent(stated, setting) else ""


def _is_for_the_agent(stated: Stated, setting: _Setting) -> bool:
    """Whether the agent means to follow a plan itself. Otherwise it is something that the user asked about or for."""
    if stated.lead == "titled":
        return setting.goes_on and is_work(stated.text)
    if setting.goes_on:
        return True
    if stated.lead == "own":
        return stated.is_list or setting.awaits_user
    # After the work, "here's the plan" offers the user one change, and a plan that ends the run is its product.
    if stated.lead == "offered":
        return setting.awaits_user and not setting.has_acted and is_work(stated.text)
    if setting.has_acted and not setting.awaits_user:
        return False
    return (stated.is_list or setting.awaits_user) and is_work(stated.text)


def _opening_list(step: Step, number: int, task: str) -> Plan | None:
    lists = map(opening_list, (step.text_before_calls, step.reasoning))
    return next((Plan(text=listed, step=number) for listed in lists if listed and listed not in task), None)


def _item_lists(steps: Sequence[Step]) -> Iterator[Plan]:
    """The to-do lists that were made with a call for each item. Items that come after other work are additions."""
    batches: list[tuple[int, list[str]]] = []
    is_own = is_open = is_worked_on = False
    for number, step in enumerate(steps, start=1):
        for call in step.calls:
            if item := item_in_call(call):
                if not is_open:
                    batches.append((number, []))
                batches[-1][1].append(item)
                is_own = is_own or is_agents_own_list(call.name)
                is_open = True
            elif not is_about_items(call.name):
                is_worked_on = bool(batches)
                is_open = False
    if not (is_own or (is_worked_on and len(batches[0][1]) > 1)):
        return
    count = 0
    for number, items in batches:
        listed = [f"{position}. {item}" for position, item in enumerate(items, start=count + 1)]
        yield Plan(text="\n".join(["Added to the plan:", *listed] if count else listed), step=number)
        count += len(items)


def _planning_spans(spans: Sequence[Span]) -> set[str]:
    """The ids of the spans that the tracing marks as planning, and of the model calls in them."""
    marked = {span.id for span in spans if span.kind == "plan"}
    for span in spans if marked else ():  # A span comes after its parent.
        if span.parent in marked and span.kind in ("model", "other"):
            marked.add(span.id)
    return marked


def _author(plan: Plan, steps: Sequence[Step]) -> str | None:
    return steps[(plan.step or 1) - 1].agent


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", _PROGRESS_MARK.sub("", text).lower())


def _overlap(one: list[str], other: list[str]) -> float:
    return len(set(one) & set(other)) / max(len({*one, *other}), 1)
