"""Runs of smolagents, which writes its whole memory anew into each request, as text among its own prompts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from kappaloop.traces.messages.message import Call, Message, joined
from kappaloop.traces.spans.record import SpanRecord
from kappaloop.traces.values import as_text, decoded, mapping

_OWN_PROMPT = "You are an expert assistant who can solve any task using"
_PLANNING_PROMPTS = ("You are a world expert at ", "Below I will present you a task.")
_NEW_TASK = "New task:\n"
_LAST_CHANCE = "\nBased on the above, please provide an answer to the following user task:"
_STEP_SPAN = re.compile(r"Step \d+")
_OBSERVATION = re.compile(r"(?:Call id: \S+\n)?(?:Observation:\n|(?=Error:\n))")
_ERROR = re.compile(r"^Error:\n", re.MULTILINE)
_RETRY = "\nNow let's retry: take care not to repeat previous errors!"
# The closing mark is a stop sequence, so the reply often lacks it.
_CODE = re.compile(r"<code>(.*?)(?:</code>|\Z)|```(?:python|py)\s(.*?)(?:\n```|\Z)", re.DOTALL)


@dataclass(slots=True)
class Action:
    """A reply that smolagents acted on, with the span of its step and what the model was then shown."""

    reply: Message
    step: SpanRecord | None
    observation: str = ""


def unwrap_requests(model_calls: list[SpanRecord], around: dict[str, SpanRecord]) -> list[Action]:
    """Cut each request of smolagents down to its task, and return the actions with their observations.

    `around` has the span around each model call. The requests of any other framework are left as they are.
    """
    steps = {span.id: step for span in model_calls if (step := around.get(span.id)) and _STEP_SPAN.fullmatch(step.name)}
    if not any(_is_own(span, span.id in steps) for span in model_calls):
        return []
    actions: list[Action] = []
    unobserved: dict[str, Action] = {}
    observed: dict[tuple[str, int], str] = {}
    prompts: dict[str, str] = {}
    planning: list[SpanRecord] = []
    for span in model_calls:
        if span.inputs and span.inputs[0].text.startswith(_PLANNING_PROMPTS):
            planning.append(span)
            continue
        opening, memory = _split_at_task(span.inputs)
        if not opening:
            continue
        task = opening[-1].text
        if earlier := unobserved.pop(task, None):
            position, text = _last_observation(memory)
            # A failed step may leave only its error, which then runs on from the observation before it.
            earlier.observation = text.removeprefix(observed.get((task, position), "")).strip()
            observed[task, position] = text
        # A managed agent's task comes from its manager, and is no turn of the user's.
        shown = [] if task in prompts else [Message("system", task)] if prompts else opening
        # Under another prompt, the model only sums up the memory.
        if prompts.setdefault(task, opening[0].text) == opening[0].text and span.outputs:
            actions.append(unobserved.setdefault(task, Action(span.outputs[-1], steps.get(span.id))))
        for each in (*planning, span):
            each.inputs, shown = shown, []
        planning = []
    for span in planning:
        span.inputs = []
    return actions


def with_observations(messages: list[Message], actions: list[Action]) -> Iterator[Message]:
    """Yield the messages, with each action's observation as the result of its last call.

    Code that ran traced tools counts as those calls. Other code is a call of its own, if its step was traced.
    """
    action_of = {id(action.reply): action for action in actions}
    for message in messages:
        yield message
        if not (action := action_of.get(id(message))):
            continue
        step = action.step
        observation = action.observation
        if step and not message.calls and (code := _code(message.text)):
            message.calls.append(Call("python_interpreter", {"code": code}, is_settled=True))
            message.calls[0].failed = step.status == "error"
            observation = observation or joined(*(each.text for each in step.outputs), step.error or "")
        if observation and message.calls:
            _observe(message.calls, observation)
        elif observation:
            is_complaint = _RETRY in observation and not _code(message.text)
            yield Message("system" if is_complaint else "tool", observation)


def _is_own(span: SpanRecord, is_in_step: bool) -> bool:
    if len(span.inputs) < 2 or not span.inputs[1].text.startswith(_NEW_TASK):
        return False
    return is_in_step or span.inputs[0].text.startswith(_OWN_PROMPT)


def _split_at_task(inputs: list[Message]) -> tuple[list[Message], list[Message]]:
    """The messages up to the latest task, and those after it. An agent that is not reset keeps its earlier tasks."""
    for index in reversed(range(len(inputs))):
        message = inputs[index]
        # On the way to a provider, a task is joined to the observation before it. A report can quote a task, too.
        before, mark, task = f"\n{message.text}".partition(f"\n{_NEW_TASK}")
        if mark and message.role == "user" and "<summary_of_work>" not in before:
            output = [Message("tool", before.strip())] if before else []
            return [*inputs[:index], *output, Message("user", task)], inputs[index + 1 :]
    return [], inputs


def _last_observation(memory: list[Message]) -> tuple[int, str]:
    """The position and the text of what followed the last action: its output, its error, or both."""
    marks = [None if message.role == "assistant" else _OBSERVATION.match(message.text) for message in memory]
    while marks and not marks[-1]:
        marks.pop()
    texts = [mark.string[mark.end() :] for mark in takewhile(bool, reversed(marks)) if mark]
    return len(marks) - len(texts), joined(*reversed(texts)).partition(_LAST_CHANCE)[0]


def _code(reply: str) -> str:
    blocks = [(tagged or fenced).strip() for tagged, fenced in _CODE.findall(reply)]
    return as_text(mapping(decoded(reply)).get("code")) or "\n\n".join(blocks)


def _observe(calls: list[Call], observation: str) -> None:
    if observation.split() == [word for call in calls for word in (call.result or "").split()]:
        return
    last = calls[-1]
    last.result = observation if (last.result or "") in observation else f"{last.result}\n\n{observation}"
    # A tool's own span knows better whether the error was that tool's.
    if len(calls) == 1 and not last.span_id and _RETRY in observation and _ERROR.search(observation):
        last.failed = True
