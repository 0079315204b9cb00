"""Gathering turns by their session, on disk, since the last of them may come at the end of the input."""

import pickle
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import inf
from tempfile import TemporaryFile

from kappaloop.core.trace import Trace
from kappaloop.traces.reader import Placed
from kappaloop.traces.run import MADE_UP_ID, clean_id
from kappaloop.traces.sessions.joining import join_turns

_UNTIMED = "Sessions with a turn that has no time: {:,}. Those follow the turns they replay, or else the input's order."
_MIXED = "Sessions that span several agent versions: {:,}. They are given none."


@dataclass(slots=True)
class _Session:
    """`offsets` say where its turns are in the file, by what tells a turn from a copy."""

    place: str
    format: str
    start: float = inf
    offsets: dict[int, int] = field(default_factory=dict)


class Sessions:
    """Takes turns in any order, and then yields a run for each session."""

    def __init__(self) -> None:
        self._sessions: dict[str, _Session] = {}
        self._file = TemporaryFile()  # noqa: SIM115
        self._noted = Counter[str]()

    def add(self, place: str, format: str, trace: Trace) -> bool:
        """Keep a turn, and tell whether it is new. Turns may share an id."""
        session = self._sessions.setdefault(_name(format, trace), _Session(place, format))
        # With no id and no time, only its line tells a turn that was said twice from a file that was given twice.
        line = place.rpartition(", ")[2] if trace.id.startswith(MADE_UP_ID) and not trace.started_at else None
        key = hash((trace.id, trace.hash, trace.started_at, line))
        if key in session.offsets:
            return False
        session.offsets[key] = self._file.tell()
        session.start = min(session.start, trace.started_at.timestamp() if trace.started_at else inf)
        pickle.dump(trace, self._file, pickle.HIGHEST_PROTOCOL)
        return True

    def joined(self, on_status: Callable[[str], None]) -> Iterator[Placed]:
        """The runs in order of their start."""
        names = sorted(self._sessions, key=lambda name: self._sessions[name].start)
        for number, name in enumerate(names, start=1):
            on_status(f"Joining the turns of session {number:,} of {len(names):,}")
            session = self._sessions.pop(name)
            turns = list(map(self._read, session.offsets.values()))
            self._noted[_UNTIMED] += len(turns) > 1 and not all(turn.started_at for turn in turns)
            self._noted[_MIXED] += len({turn.agent_version for turn in turns} - {None}) > 1
            yield session.place, session.format, join_turns(name, turns)

    @property
    def notes(self) -> list[str]:
        return [note.format(count) for note, count in self._noted.items() if count]

    def close(self) -> None:
        self._file.close()

    def _read(self, offset: int) -> Trace:
        self._file.seek(offset)
        trace: Trace = pickle.load(self._file)
        return trace


def _name(format: str, trace: Trace) -> str:
    # ADK's sessions come whole, and their names are only unique for one user of one app.
    is_whole = format == "adk" and trace.id.endswith(f"/{trace.session}")
    return trace.id if is_whole else clean_id(trace.session or "")
