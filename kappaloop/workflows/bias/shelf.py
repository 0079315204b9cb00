"""Traces that wait on disk, and can be read in any order."""

import pickle
import weakref
from collections.abc import Iterable

from kappaloop.core.trace import Trace
from kappaloop.files.spool import Spool


class Shelf(Spool[Trace]):
    """A spool of traces that also gives any one by its position. Its file is closed once nothing refers to it."""

    def __init__(self, traces: Iterable[Trace]) -> None:
        super().__init__()
        weakref.finalize(self, self._file.close)
        self._offsets: list[int] = []
        self.hashes: list[str] = []
        for trace in traces:
            self._offsets.append(self._file.tell())
            self.hashes.append(trace.hash)
            self.append(trace)

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, position: int) -> Trace:
        """Do not call this during a loop over the shelf, as both move within the one file."""
        self._file.seek(self._offsets[position])
        trace: Trace = pickle.load(self._file)
        return trace
