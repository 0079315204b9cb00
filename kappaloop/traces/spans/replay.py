"""Model and tool spans, played in order into one conversation.

A call is recorded in the model's output, as a tool span, and in the history of every later request. It is taken
from the first of these, and the others only add its result.
"""

from collections.abc import Hashable, Sequence

from kappaloop.traces.messages.message import Call, Message
from kappaloop.traces.spans.record import SpanRecord
from kappaloop.traces.spans.waiting import Waiting, identity, signature
from kappaloop.traces.values import as_text

_EARLIER = "Earlier in this conversation:"
_NOW = "The request now:"


class Replay:
    """Plays model and tool spans, in order, into one list of messages.

    With `owns_history`, earlier turns in the first request are steps. Otherwise they belong to another trace.
    """

    def __init__(self, *, owns_history: bool) -> None:
        self.messages: list[Message] = []
        self._owns_history = owns_history
        # Calls that wait for their tool's span, for the result that the model was shown, and for being asked for.
        self._unexecuted = Waiting()
        self._unanswered = Waiting()
        self._unrequested = Waiting()
        self._turn_of: dict[str | None, Message] = {}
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
                message.span_id = span.id or None
                message.agent = span.agent or message.agent
            self._add(message, span.start)
        # Generated code and uncaptured replies run tools that no call in the output names.
        self._open_turn = outputs[-1] if outputs[-1].role == "assistant" and not outputs[-1].calls else None

    def tool_call(self, span: SpanRecord, done: Call) -> None:
        done.span_id = span.id
        done.is_settled = True
        done.failed = done.failed or span.status == "error"
        if done.failed and not done.result:
            done.result = span.error or ""
        if asked := self._unexecuted.take((done.id, signature(done)), *identity(done)) or self._unexecuted.like(done):
            _adopt(asked, done)
            return
        self._await_result(done)
        self._unrequested.add(done, *identity(done)[:-1], (signature(done), span.start), (signature(done), "history"))
        if self._open_turn and self._open_turn.agent == span.agent:
            turn = self._open_turn
        else:
            turn = Message("assistant", span.outputs[0].text if span.outputs else "", agent=span.agent)
            self.messages.append(turn)
        turn.calls.append(done)
        self._turn_of[span.id] = turn

    def _add(self, message: Message, time: Hashable = "history") -> None:
        """Take a message that is known to be new."""
        if message.role == "tool" and self._answer(message, message.call_id):
            return
        # A tool's span comes before the request for it in a history, and on a clock too coarse to tell them apart.
        for call in reversed(message.calls):
            if early := self._unrequested.take(*identity(call)[:-1], (signature(call), time)):
                turn = self._turn_of[early.span_id]
                turn.calls = [other for other in turn.calls if other is not early]
                _adopt(call, early)
            else:
                self._unexecuted.add(call, (call.id, signature(call)), *identity(call), call.name)
            self._await_result(call)
            call.is_settled = True
        self.messages.append(message)

    def _await_result(self, call: Call) -> None:
        self._unanswered.add(call, (call.id, signature(call)), call.id, signature(call))
        self._seen.update(identity(call))

    def _first_request(self, inputs: list[Message]) -> None:
        self._instructions = [message.text for message in inputs if message.role == "system"]
        self._unseen(inputs)
        self._seen.update(key for message in inputs for call in message.calls for key in identity(call))
        start = max(_last(inputs, "user"), 0)
        while start and inputs[start - 1].role in ("user", "system"):
            start -= 1
        if start and not self._owns_history:
            earlier = inputs[:start]
            inputs = inputs[start:]
            # With no text captured, a summary would be the trace's only words.
            context = [_as_context(earlier)] if any(message.text for message in earlier) else []
            inputs = [*(message for message in earlier if message.role == "system"), *context, *inputs]
        tool_turns = self.messages
        self.messages = []
        for message in inputs:
            self._add(message)
        self.messages += tool_turns

    def _later_request(self, span: SpanRecord) -> None:
        inputs = span.inputs
        unseen = self._unseen(span.inputs)
        last_reply = _last(inputs, "assistant")
        last_request = _last(inputs, "user")
        instructions = [message.text for message in inputs if message.role == "system"]
        # A fresh conversation under other instructions was opened by the program, so its prompt is not the user's.
        is_brief = last_reply < 0 and bool(instructions) and instructions != self._instructions
        asked: list[Call] = []
        by_id: dict[str, Call] = {}
        position = -1
        for index, message in enumerate(inputs):
            if message.role == "assistant":
                asked = message.calls
                by_id = {call.id: call for call in message.calls if call.id}
                position = -1
                if index > last_request and asked and all(map(self._is_unknown, asked)):  # Its own span was lost.
                    message.agent = span.agent
                    self._add(message)
            elif message.role == "tool":
                position += 1
                # Some tracers write one id on the call and another on its result.
                call = by_id.get(message.call_id) or (asked[position] if position < len(asked) else None)
                is_unclaimed = index in unseen and not self._answer(message, *_result_keys(message, call))
                if is_unclaimed and index > last_reply and not asked:
                    self.messages.append(message)
            elif index in unseen:
                is_system = is_brief or message.role == "system"
                self._add(Message("system", message.text, agent=span.agent) if is_system else message)

    def _is_unknown(self, call: Call) -> bool:
        return bool(call.id) and self._seen.isdisjoint(identity(call))

    def _unseen(self, inputs: list[Message]) -> set[int]:
        """The positions of the messages that are new in this request.

        A user can say "yes" twice, but not twice to one turn.
        """
        last_reply = _last(inputs, "assistant")
        unseen = set()
        turn: Hashable = None
        turns = since = 0
        for index, message in enumerate(inputs):
            if message.role == "assistant":
                turn = hash((message.text, *((call.id, signature(call)) for call in message.calls)))
                turns = turns + 1
                since = index
                continue
            words = (message.role, message.text)
            in_place = (*words, turn, turns, message.call_id or index - since)
            is_latest = index > last_reply >= 0 and message.role != "system"
            if (in_place if is_latest else words) not in self._seen:
                unseen.add(index)
            self._seen.update((words, in_place))
        return unseen

    def _answer(self, result: Message, *keys: Hashable) -> bool:
        """Put a result on the waiting call that `keys` find, and tell whether there was one.

        What the model was shown takes the place of what the tool's span recorded.
        """
        if call := self._unanswered.take(*keys):
            call.result = result.text or call.result or ""
            call.failed = call.failed or result.failed
        return call is not None


def _last(messages: list[Message], role: str) -> int:
    return max((index for index, message in enumerate(messages) if message.role == role), default=-1)


def _result_keys(result: Message, call: Call | None) -> list[Hashable]:
    """The keys by which to find a result's call, the most reliable first.

    The id alone is not the most reliable, because two agents at work together can use the same ids.
    """
    by_id: list[Hashable] = [result.call_id] if result.call_id else []
    return [(result.call_id, signature(call)), *by_id, signature(call)] if call else by_id


def _adopt(asked: Call, done: Call) -> None:
    asked.span_id = done.span_id
    asked.failed = asked.failed or done.failed
    asked.arguments = done.arguments if asked.arguments is None else asked.arguments
    asked.result = done.result if asked.result is None else asked.result


def _as_context(history: Sequence[Message]) -> Message:
    """Earlier turns of the session, which a judge needs to know but should not score again."""
    lines = [_EARLIER]
    for message in history:
        if message.role != "system":
            speaker = "agent" if message.role == "assistant" else message.role
            if message.text:
                lines.append(f"{speaker}: {message.text}")
            lines += [f"{speaker} called {call.name} {as_text(call.arguments)}" for call in message.calls]
    return Message("user", "\n".join([*lines, _NOW]))


def split_context(task: str) -> tuple[str, str]:
    """The earlier turns that a task opens with, and the request itself."""
    context, is_split, request = task.removeprefix(f"{_EARLIER}\n").partition(f"\n{_NOW}\n\n")
    return (context, request) if is_split and task.startswith(f"{_EARLIER}\n") else ("", task)


def with_context(context: str, request: str) -> str:
    return f"{_EARLIER}\n{context}\n{_NOW}\n\n{request}"
