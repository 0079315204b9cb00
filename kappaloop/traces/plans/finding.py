"""A run's first plan and its revisions. What is a plan depends on what the agent did before and after saying it."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from kappaloop.core.span import Span
from kappaloop.core.trace import Plan, Step
from kappaloop.traces.plans.in_data import as_plan_text, is_agents_own_list, item_in_call, may_plan, plan_in_call
from kappaloop.traces.plans.in_text import Stated, opening_list, stated_plan
from kappaloop.traces.plans.wording import wording_of

_PROGRESS_MARK = re.compile(r"\[[ xX-]\]")
# The share of words that a plan in the steps has in common with the log's own field, if it is the same plan.
_SAME_PLAN = 0.5


class _Setting(NamedTuple):
    """Where a step stands in its run. If it neither `goes_on` to work nor `awaits_user`, it ends the run."""

    has_acted: bool
    goes_on: bool
    awaits_user: bool


def find_plans(
    declared: Any, task: str, steps: Sequence[Step], spans: Sequence[Span]
) -> tuple[Plan | None, tuple[Plan, ...]]:
    """The first plan, which is the log's `plan` field if it has one, and each change that its author made to it.

    Another agent's plan is for its own part of the work, and revises nothing.
    """
    written = _written_plans(task, steps, _planning_spans(spans) if spans else set())
    given = as_plan_text(declared) if declared else ""
    if not written:
        return Plan(text=given) if given else None, ()
    first = Plan(text=given) if given else written[0]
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
    return _stated_in(step, "", _Setting(has_acted=False, goes_on=True, awaits_user=False))


def _written_plans(task: str, steps: Sequence[Step], planning_spans: set[str]) -> list[Plan]:
    """Every plan that an agent wrote, in order."""
    # Most runs have no plan, and these checks are far quicker than the search.
    words = "\n".join([f"{step.reasoning}\n{step.text}" for step in steps if step.role == "assistant"]).lower()
    has_tool = any(may_plan(call.name) for step in steps for call in step.calls)
    may_state = has_tool or planning_spans or "plan" in words or '"steps"' in words
    plans = list(_item_lists(steps)) if has_tool else []
    unlabelled = None
    has_acted = False
    for number, step in enumerate(steps, start=1):
        if step.role == "assistant":
            setting = _setting(steps, number, has_acted)
            text = _stated_in(step, task, setting) if may_state else ""
            if text := text or (step.text.strip() if step.span_id in planning_spans else ""):
                plans.append(Plan(text=text, step=number))
            elif not (has_acted or unlabelled) and setting.goes_on and (listed := _opening_list(step, task)):
                unlabelled = Plan(text=listed, step=number)
        if not has_acted and _acts(step):
            has_acted = True
            # A list that only leads up to the real plan is none.
            unlabelled = None if any((plan.step or 0) <= number for plan in plans) else unlabelled
            if not may_state:
                break
    if unlabelled and (has_acted or not plans):
        plans.append(unlabelled)
    return sorted(plans, key=lambda plan: plan.step or 0)


def _acts(step: Step) -> bool:
    return step.role == "tool" or any(not may_plan(call.name) for call in step.calls)


def _setting(steps: Sequence[Step], number: int, has_acted: bool) -> _Setting:
    if steps[number - 1].calls:
        return _Setting(has_acted, goes_on=True, awaits_user=False)
    following = steps[number] if number < len(steps) else None
    awaits_user = following is not None and following.role == "user"
    return _Setting(has_acted, goes_on=following is not None and not awaits_user, awaits_user=awaits_user)


def _stated_in(step: Step, task: str, setting: _Setting) -> str:
    if from_tool := next(filter(None, map(plan_in_call, step.calls)), ""):
        return from_tool
    # What the agent thinks is addressed to nobody, and its answer is the work that follows.
    thinking = setting._replace(goes_on=True) if step.text else setting
    for text, where in ((step.reasoning, thinking), (step.text, setting)):
        if text and (stated := stated_plan(text, task)) and _is_for_the_agent(stated, where):
            return stated.text
    return ""


def _is_for_the_agent(stated: Stated, setting: _Setting) -> bool:
    """Whether the agent means to follow a plan itself. Otherwise it is something that the user asked about or for."""
    if stated.lead == "titled":
        return setting.goes_on and wording_of(stated.text).is_work
    if setting.goes_on:
        return True
    if stated.lead == "own":
        return stated.is_list or setting.awaits_user
    # After the work, "here's the plan" offers the user one change, and a plan that ends the run is its product.
    if setting.has_acted and (stated.lead == "offered" or not setting.awaits_user):
        return False
    return (stated.is_list or setting.awaits_user) and wording_of(stated.text).is_work


def _opening_list(step: Step, task: str) -> str:
    lists = (opening_list(text) for text in (step.text, step.reasoning) if "\n" in text)
    return next((listed for listed in lists if listed and listed not in task), "")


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
            is_worked_on = is_worked_on or bool(batches and not item)
            is_open = bool(item)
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
