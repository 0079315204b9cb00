"""Plans that come as data: in the log's own field, in a planning tool's arguments, or in a JSON reply."""

import json
import re
from functools import lru_cache
from typing import Any

from kappaloop.core.trace import ToolCall
from kappaloop.traces.plans.wording import ITEM, is_goods, is_prose
from kappaloop.traces.values import Json, decoded, first, json_reply, mapping

_LIST_TOOL = re.compile(
    r"(update|write|create|make|set|submit|manage|revise|propose)?(plan|todos?|todolist|tasklist)(write|update)?"
    r"|planning|planner|exitplanmode|planmoderespond|tasktracker|addtasks"
)
_ITEM_TOOL = re.compile(r"(add|create|new)(task|todo|todoitem|subtask|step|planstep)|(task|todo)(add|create)")
# The text of a `plan` field is part of a trace's hash, so this must not come to match more.
_NUMBERED = re.compile(r"\s*(?:[-*\u2022]\s|(?:step )?\d{1,3}[.):]\s)", re.IGNORECASE)
THINK = "think"
_PLAN_KEYS = ("plan", "todos", "todoList", "todo_list", "task_list", "steps", "tasks", "items")
_TEXT_KEYS = ("step", "content", "description", "task", "title", "text")
_TITLE_KEYS = ("subject", "title", "name", "content", "task", "todo", "step", "text", "item", "description")
_PROGRESS_KEYS = frozenset({"status", "done", "completed", "result"})
# A tool that takes these keeps someone else's plan or to-do list.
_OTHERS_KEY = re.compile(r"customer|subscri|account|patient|member|user|assignee|project|due|price|amount|currency")


def as_plan_text(plan: Any) -> str:
    """A plan in any JSON form as text, with a list's items numbered and without their progress."""
    if isinstance(plan, list):
        lines: list[str] = []
        for item in plan:
            if text := item.strip() if type(item) is str else _item_text(item):
                is_numbered = (text[0] in "Ss" or not text[0].isalpha()) and _NUMBERED.match(text)
                lines.append(text if is_numbered else f"{len(lines) + 1}. {text}")
        return "\n".join(lines)
    return _item_text(plan)


@lru_cache(maxsize=1024)
def may_plan(tool: str) -> bool:
    """Whether a tool has the name of one that keeps a plan."""
    return sets_a_list(tool) or adds_an_item(tool) or tool == THINK


@lru_cache(maxsize=1024)
def sets_a_list(tool: str) -> bool:
    return bool(_LIST_TOOL.fullmatch(_plain(tool)))


@lru_cache(maxsize=1024)
def adds_an_item(tool: str) -> bool:
    return bool(_ITEM_TOOL.fullmatch(_plain(tool)))


def plan_in_call(call: ToolCall) -> str:
    """The plan in a call to a tool that `sets_a_list`, or empty text."""
    if _is_for_others(call):
        return ""
    given = call.arguments
    if isinstance(given, dict):
        given = next((given[key] for key in (*_PLAN_KEYS, "content", "response") if given.get(key)), None)
    return _checked(decoded(given))


def item_in_call(call: ToolCall) -> str:
    """The one item that a call adds to a to-do list, with its details on a second line, or empty text."""
    if not adds_an_item(call.name) or _is_for_others(call):
        return ""
    return _title_and_details(mapping(call.arguments))


def is_agents_own_list(tool: str) -> bool:
    """Claude Code's tool is. Others of its kind may as well fill the user's to-do list."""
    return _plain(tool) == "taskcreate"


def plan_in_json(text: str) -> tuple[str, bool]:
    """The plan in a reply that is a JSON object or holds one, and whether its key calls it a plan."""
    text = text.rpartition("</think>")[2]
    reply = mapping(json_reply(text) or json_reply(text.partition("```json")[2].partition("```")[0]))
    for holder in (reply, *map(mapping, reply.values())):
        if given := first(holder, "plan", "Plan"):
            return _checked(_titles(first(given, *_PLAN_KEYS) if isinstance(given, dict) else given)), True
    return _checked(_titles(first(reply, "steps", "tasks"))), reply.keys() == {"steps"}


def is_about_items(tool: str) -> bool:
    """Whether a tool only keeps a to-do list, as one that lists or ticks its items does."""
    return bool(re.search(r"todo|task.|.task", _plain(tool)))


def _titles(steps: Any) -> Any:
    """A list of steps, with each one that has a title as that and its description."""
    if not isinstance(steps, list):
        return steps
    return [_title_and_details(step) if mapping(step).get("title") else step for step in steps]


def _title_and_details(item: Json) -> str:
    texts = [first(item, *_TITLE_KEYS), item.get("description")]
    return "\n   ".join(dict.fromkeys(" ".join(text.split()) for text in texts if isinstance(text, str) and text))


def _plain(tool: str) -> str:
    """A tool's name without its server's, unless that is the to-do list's own, as in todo__write."""
    return re.sub(r"[_-]", "", re.split(r"(?<!todo)__|\.", tool.lower())[-1])


def _is_for_others(call: ToolCall) -> bool:
    return any(_OTHERS_KEY.match(key.lower()) for key in mapping(call.arguments))


def _checked(given: Any) -> str:
    if isinstance(given, list):
        # An update may name an item by its id alone.
        given = [item for item in given if not (isinstance(item, dict) and item.keys() <= {"id", *_PROGRESS_KEYS})]
    elif not (isinstance(given, str) and (is_prose(given) or ITEM.match(given))):
        return ""  # update_plan(plan="premium") changes a subscription; it plans nothing.
    text = as_plan_text(given)
    return "" if is_goods(text) else text


def _item_text(item: Any) -> str:
    if isinstance(item, dict):
        text = next((item[key] for key in _TEXT_KEYS if isinstance(item.get(key), str)), None)
        rest = {key: value for key, value in item.items() if key not in _PROGRESS_KEYS}
        if text is None or len(rest.keys() - {"id", "activeForm", "priority"}) > 1:
            return json.dumps(rest, ensure_ascii=False) if rest else ""
        item = text
    return str(item or "").strip()
