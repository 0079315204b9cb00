"""Finding the call that a span or a result belongs to, when ids can be missing or repeat."""

import json
import re
from collections import defaultdict
from collections.abc import Hashable

from kappaloop.traces.messages.message import Call
from kappaloop.traces.values import mapping

_CANDIDATES = 50
_ENCODER = json.JSONEncoder(sort_keys=True, check_circular=False)
_WORD = re.compile(r"[\w-]+")


class Waiting:
    """Calls that wait for something, to be found by any of their keys. The one added last comes first."""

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

    def like(self, done: Call) -> Call | None:
        """Take a waiting call with the name of `done`, or else one that its title names, as in "running tool: get"."""
        names = (done.name, *reversed(_WORD.findall(done.name)))
        return next(filter(None, (self._named(name, done) for name in names)), None)

    def _named(self, name: str, done: Call) -> Call | None:
        """A tool's span can add default arguments, so prefer a call whose arguments are all among those of `done`."""
        given = mapping(done.arguments).items()
        for call in self._calls[name][: -_CANDIDATES - 1 : -1] if given else ():
            if id(call) not in self._taken and call.arguments and mapping(call.arguments).items() <= given:
                self._taken.add(id(call))
                return call
        return self.take(name)


def signature(call: Call) -> Hashable:
    return call.name, _ENCODER.encode(call.arguments)


def identity(call: Call) -> list[Hashable]:
    """The keys that identify a call: its id and name if it has an id, and always last its signature."""
    return [("id", call.id, call.name), signature(call)] if call.id else [signature(call)]
