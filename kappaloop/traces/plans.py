"""Finding the agent's plan. No log format has a field for it, so it turns up in three places."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from kappaloop.core.trace import Plan, Step

_PLANNING_TOOL = re.compile(
    r"(update|write|create|make|set|submit|manage)?(plan|todos?|todolist)(write|update)?|planning|planner|exitplanmode"
)
_PLAN_KEYS = ("plan", "todos", "todoList", "todo_list", "steps", "tasks", "items")
_ITEM_KEYS = ("step", "content", "description", "task", "title", "text")
_PROGRESS_KEYS = frozenset({"status", "done", "completed", "result"})

_TAGGED = re.compile(r"<plan>(.{1,20000}?)</plan>", re.DOTALL | re.IGNORECASE)
_LEAD_IN = re.compile(
    r"""^[ \t#*_]{0,12}(?:\d{1,2}[.)][ ])?[*_]{0,2}
    (?:(?:my|our|the|initial|action|execution|proposed|step-by-step)[ ]){0,2}plan(?:[ ]of[ ]action)?
    [*_]{0,2}[ ]?(?::[*_]{0,2}|[ ]*$)
    | \b(?:here(?:'s|\u2019s|[ ]is)[ ](?:my|(?P<impersonal>the|a|our))(?:[ ][\w-]{1,20}){0,2}|my)[ ]plan
    (?:[ ](?:is|for|to)\b[^\n:]{0,80})?:""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_LIST_ITEM = re.compile(r"\s*(?:[-*\u2022]\s|(?:step )?\d{1,3}[.):]\s)", re.IGNORECASE)
_NEXT_SECTION = re.compile(r"#{1,6} |\**[A-Z][\w ]{1,20}\**:")


def find_plan(declared: Any, steps: Sequence[Step]) -> Plan | None:
    """Take the log's `plan` field, or else the first plan that the agent itself wrote.

    Only the first is used, since a later revision shows how the run went.
    """
    if declared and (text := _as_text(declared)):
        return Plan(text=text)
    # Most runs have no plan, and this check is far quicker than the search.
    mentions = "plan" in "".join([step.text + step.reasoning for step in steps if step.role == "assistant"]).lower()
    if not (mentions or any(_is_planning_tool(call.name) for step in steps for call in step.calls)):
        return None
    own = [(number, step) for number, step in enumerate(steps, start=1) if step.role == "assistant"]
    has_acted = False
    for number, step in own:
        acts_afterwards = bool(step.calls) or number < own[-1][0]
        awaits_user = not step.calls and number < len(steps) and steps[number].role == "user"
        text = (
            _from_planning_tool(step)
            or _from_section(step.reasoning, acts_afterwards=acts_afterwards or bool(step.text))
            or _from_section(step.text, acts_afterwards=acts_afterwards, may_be_offer=has_acted and awaits_user)
        )
        if text:
            return Plan(text=text, step=number)
        has_acted = has_acted or bool(step.calls)
    return None


def plan_in(step: Step) -> str:
    """The plan that a step of a planning agent states or revises, or empty text."""
    in_words = (_from_section(text, acts_afterwards=True) for text in (step.reasoning, step.text))
    return _from_planning_tool(step) or next(filter(None, in_words), "")


@lru_cache(maxsize=1024)
def _is_planning_tool(name: str) -> bool:
    return bool(_PLANNING_TOOL.fullmatch(re.sub(r"[_-]", "", name.rpartition("__")[2].lower())))


def _from_planning_tool(step: Step) -> str:
    for call in step.calls:
        if _is_planning_tool(call.name):
            given = call.arguments
            if isinstance(given, Mapping):
                given = next((given[key] for key in _PLAN_KEYS if given.get(key)), None)
            # update_plan(plan="premium") changes a subscription; it plans nothing.
            if isinstance(given, list) or (isinstance(given, str) and _is_prose(given)):
                return _as_text(given)
    return ""


def _from_section(text: str, *, acts_afterwards: bool, may_be_offer: bool = False) -> str:
    if "plan" not in (lowered := text.lower()):
        return ""
    if "</plan>" in lowered and (tagged := _TAGGED.search(text)):
        return tagged[1].strip()
    lead_in = _LEAD_IN.search(text)
    # Late in a dialogue, "here's the plan" offers the user one change. It does not plan the task.
    if lead_in is None or (may_be_offer and lead_in["impersonal"]):
        return ""
    lines = text[lead_in.end() :].strip().split("\n")
    # One sentence may introduce the list.
    start = next((index for index, line in enumerate(lines[:3]) if _LIST_ITEM.match(line)), None)
    if start is not None and not any(_NEXT_SECTION.match(line) for line in lines[:start]):
        ends = (i for i in range(start, len(lines)) if lines[i][:1].strip() and not _LIST_ITEM.match(lines[i]))
        return "\n".join(lines[: next(ends, None)]).strip()
    ends = (i for i in range(1, len(lines)) if not lines[i].strip() or _NEXT_SECTION.match(lines[i]))
    paragraph = "\n".join(lines[: next(ends, None)]).strip()
    # "Plan: Gold PPO" in an answer names a product.
    return paragraph if acts_afterwards and _is_prose(paragraph) else ""


def _is_prose(text: str) -> bool:
    return sum(word[0].islower() for word in text.split()) >= 2 or sum(not c.isascii() for c in text[:40]) >= 8


def _as_text(plan: Any) -> str:
    if isinstance(plan, list):
        items = filter(None, map(_item_text, plan))
        return "\n".join([item if _LIST_ITEM.match(item) else f"{n}. {item}" for n, item in enumerate(items, 1)])
    return _item_text(plan)


def _item_text(item: Any) -> str:
    if isinstance(item, dict):
        text = next((item[key] for key in _ITEM_KEYS if isinstance(item.get(key), str)), None)
        rest = {key: value for key, value in item.items() if key not in _PROGRESS_KEYS}
        if text is None or len(rest.keys() - {"id", "activeForm", "priority"}) > 1:
            return json.dumps(rest, ensure_ascii=False) if rest else ""
        item = text
    return str(item or "").strip()
