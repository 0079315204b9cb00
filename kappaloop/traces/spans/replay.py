"""Model and tool spans, played in order into one conversation.

A call is recorded in the model's output, as a tool span, and in the history of every later request. It is taken
from the first of these, and the others only add its result.
"""

import json
from collections import defaultdict
from collections.abc import Hashable, Sequence

from kappaloop.traces.messages.message import Call, Message
from kappaloop.traces.spans.record import SpanRecord
from kappaloop.traces.values import as_text


class _Waiting:
    """Calls that wait for something, to be found by any of their keys. The latest turn comes first."""

    def __init__(self) -> None:
        self._calls: defaultdict[Hashable, list[Call]] = defaultdict(list)
        self._taken: set[int] = set()

    def add(self, call: Call, *keys: Hashable) -> None:
        for key in keys:
            self._calls[key].append(call)

    def take(self, *keys: Hashable) -> Call | None:
        for key in keys:
            calls = self._calls.get(key)
            while calls:
                if id(call := calls.pop()) not in self._taken:
                    self._taken.add(id(call))
                    return call
        return None


class Replay:
    """With `owns_history`, earlier turns in the first request are steps. Otherwise they belong to another trace."""

    def __init__(self, *, owns_history: bool) -> None:
        self.messages: list[Message] = []
        self._owns_history = owns_history
        self._unexecuted, self._unanswered = _Waiting(), _Waiting()
        self._unrequested: dict[tuple[str, str], Message] = {}
        self._seen: set[Hashable] = set()
        self._instructions: list[str] | None = None
        self._open_turn: Message | None = None

    def model_call(self, span: SpanRecord) -> None:
        if span.inputs and self._instructions is None:
            self._first_request(span.inputs)
        elif span.inputs:
            self._later_request(span)
        outputs = span.outputs or [Message("assistant")]
        for message in outputs:
            if message.role == "assistant":
                message.span_id, message.agent = span.id or None, span.agent or message.agent
            self.add(message)
        # Generated code and uncaptured replies run tools that no call in the output names.
        self._open_turn = outputs[-1] if outputs[-1].role == "assistant" and not outputs[-1].calls else None

    def tool_call(self, span: SpanRecord, done: Call) -> None:
        done.span_id, done.is_settled, done.failed = span.id, True, done.failed or span.status == "error"
        if done.failed and not done.result:
            done.result = span.error or ""
        if asked := self._unexecuted.take(*_identity(done), done.name):
            _adopt(asked, done)
            return
        self._unanswered.add(done, *_identity(done), ("result", done.id))
        if self._open_turn and self._open_turn.agent == span.agent:
            self._open_turn.calls.append(done)
            return
        thought = span.outputs[0].text if span.outputs else ""
        self.messages.append(Message("assistant", thought, calls=[done], agent=span.agent))
        if done.id:
            self._unrequested[done.id, done.name] = self.messages[-1]

    def add(self, message: Message) -> None:
        """Take a message that is known to be new."""
        if message.role == "tool" and self._answer(message, ("result", message.call_id)):
            return
        for call in reversed(message.calls):
            # With coarse clocks, a tool's span can sort before the model call that asked for it.
            if early := self._unrequested.pop((call.id, call.name), None):
                _adopt(call, early.calls.pop())
            else:
                self._unexecuted.add(call, *_identity(call), call.name)
            self._unanswered.add(call, *_identity(call), ("result", call.id))
            call.is_settled = True
        self.messages.append(message)

    def _first_request(self, inputs: list[Message]) -> None:
        self._instructions = [message.text for message in inputs if message.role == "system"]
        self._unseen(inputs)
        start = max((index for index, message in enumerate(inputs) if message.role == "user"), default=0)
        while start and inputs[start - 1].role in ("user", "system"):
            start -= 1
        if start and not self._owns_history:
            inputs = [*(m for m in inputs[:start] if m.role == "system"), _as_context(inputs[:start]), *inputs[start:]]
        earlier, self.messages = self.messages, []
        for message in inputs:
            self.add(message)
        self.messages += earlier

    def _later_request(self, span: SpanRecord) -> None:
        inputs = span.inputs
        last = max((index for index, message in enumerate(inputs) if message.role == "assistant"), default=-1)
        asked = inputs[last].calls if last >= 0 else []
        instructions = [message.text for message in inputs if message.role == "system"]
        # A fresh conversation under other instructions was opened by the program, so its prompt is not the user's.
        is_brief = last < 0 and bool(instructions) and instructions != self._instructions
        positions = {id(result): n for n, result in enumerate(m for m in inputs[last + 1 :] if m.role == "tool")}
        for message in self._unseen(inputs):
            if message.role != "tool":
                is_system = is_brief or message.role == "system"
                self.add(Message("system", message.text, agent=span.agent) if is_system else message)
            elif (position := positions.get(id(message))) is not None:
                keys: list[Hashable] = [("result", message.call_id)] if message.call_id else []
                if position < len(asked) and all(call.id != message.call_id for call in asked if call.id):
                    keys.append(_signature(asked[position]))
                if not self._answer(message, *keys) and not asked:
                    self.messages.append(message)

    def _unseen(self, inputs: list[Message]) -> list[Message]:
        """What a request adds, other than the agent's own turns. A user can say "yes" twice, but not to one turn."""
        last = max((index for index, message in enumerate(inputs) if message.role == "assistant"), default=-1)
        unseen: list[Message] = []
        turn: Hashable = None
        turns = since = 0
        for index, message in enumerate(inputs):
            if message.role == "assistant":
                turn, turns, since = (message.text, *((call.id, call.name) for call in message.calls)), turns + 1, index
                continue
            words = (message.role, message.text)
            in_place = (*words, turn, turns, message.call_id or index - since)
            is_latest = index > last >= 0 and message.role != "system"
            if (in_place if is_latest else words) not in self._seen:
                unseen.append(message)
            self._seen.update((words, in_place))
        return unseen

    def _answer(self, result: Message, *keys: Hashable) -> bool:
        """What the model was shown beats what the tool's span recorded."""
        if call := self._unanswered.take(*keys):
            call.result, call.failed = result.text or call.result or "", call.failed or result.failed
        return call is not None


def _signature(call: Call) -> Hashable:
    return call.name, json.dumps(call.arguments, sort_keys=True)


def _identity(call: Call) -> list[Hashable]:
    return [("id", call.id, call.name), _signature(call)] if call.id else [_signature(call)]


def _adopt(asked: Call, done: Call) -> None:
    asked.span_id, asked.failed = done.span_id, asked.failed or done.failed
    asked.arguments = done.arguments if asked.arguments is None else asked.arguments
    asked.result = done.result if asked.result is None else asked.result


def _as_context(history: Sequence[Message]) -> Message:
    """Earlier turns of the session, which a judge needs to know but should not score again."""
    lines = ["Earlier in this conversation:"]
    for message in history:
        if message.role != "system":
            speaker = "agent" if message.role == "assistant" else message.role
            lines += [f"{speaker}: {message.text}"] if message.text else []
            lines += [f"{speaker} called {call.name} {as_text(call.arguments)}" for call in message.calls]
    return Message("user", "\n".join([*lines, "The request now:"]))
