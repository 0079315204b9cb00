"""Finding the call that a result answers, in a conversation whose ids may be missing or may repeat."""

from collections import defaultdict

from kappaloop.traces.messages.message import Call, Message


class OpenCalls:
    """The calls that wait for a result.

    Ids repeat within real runs. So a result answers the latest turn that used its id, in the order of its calls.
    """

    def __init__(self) -> None:
        self._by_id: dict[str, list[Call]] = {}
        self._latest: list[Call] = []
        self._latest_by_key: dict[tuple[str | None, str | None], list[Call]] | None = None
        self.repeated_ids: set[str] = set()

    def add(self, calls: list[Call]) -> None:
        """Take the calls of one turn."""
        self._latest = calls
        self._latest_by_key = None
        for call in reversed(calls):
            if (waiting := self._by_id.get(call.id)) is None:
                waiting = self._by_id[call.id] = []
            elif call.id:
                self.repeated_ids.add(call.id)
            if not call.is_settled:
                waiting.append(call)

    def answer(self, result: Message) -> Call | None:
        """Put a result on its call, and return that call. None if it answers none."""
        call_id, name = result.call_id, result.tool_name
        waiting = self._by_id.get(call_id)
        call = waiting[-1] if waiting and not waiting[-1].is_settled else _next_open(waiting)
        if name and (call is None or call.name != name):
            call = self._of_latest_turn(call_id if call else None, name) or call
        if call is None:
            # Where one side has no ids, only the order can pair them.
            call = self._of_latest_turn("", None) if call_id else None if name else self._of_latest_turn(None, None)
        if call:
            call.result = result.text
            call.failed = result.failed
            call.is_settled = True
        return call

    def _of_latest_turn(self, call_id: str | None, name: str | None) -> Call | None:
        """Its first open call with this id and name. None stands for any."""
        if self._latest_by_key is None:
            self._latest_by_key = defaultdict(list)
            for call in reversed(self._latest):
                for key in ((call.id, call.name), (call.id, None), (None, call.name), (None, None)):
                    self._latest_by_key[key].append(call)
        return _next_open(self._latest_by_key.get((call_id, name)))


def _next_open(calls: list[Call] | None) -> Call | None:
    while calls and calls[-1].is_settled:
        calls.pop()
    return calls[-1] if calls else None
