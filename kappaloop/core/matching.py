"""Matching users' patterns within a time limit.

Python's `re` cannot be stopped outside the main thread, so it runs in a process of its own. Engines that have a limit
built in read \\w, \\b and letter case differently, and would change what a pattern hides.
"""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from kappaloop.core import matching_process
from kappaloop.core.errors import InputError

Span = tuple[int, int]

LEAST_SECONDS = 5.0
# For a pattern that has met the limit before, so that the jobs queued behind it do not each wait as long.
_SECONDS_IF_SLOW = 0.2
_CHARACTERS_A_SECOND = 500_000


class _Matcher:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._slow = set[str]()
        self._process: subprocess.Popen[bytes] | None = None

    def spans(self, patterns: Sequence[str], texts: Sequence[str]) -> list[list[list[Span]]]:
        for_length = sum(map(len, texts)) / _CHARACTERS_A_SECOND
        with self._lock:
            limits = {
                each: for_length + (_SECONDS_IF_SLOW if each in self._slow else LEAST_SECONDS) for each in patterns
            }
            try:
                self._send((limits, texts))
                return [self._spans_of(pattern, seconds) for pattern, seconds in limits.items()]
            except BaseException:
                self.stop()  # A late reply must never pass for that to the next request.
                raise

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(BrokenPipeError), process:
                process.kill()

    def _send(self, request: object) -> None:
        if self._process is None or self._process.poll() is not None:
            self.stop()
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", matching_process.__file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is the parent's to handle.
            )
            if self._receive() is None:
                raise InputError(f"Redaction starts Python, and {sys.executable} gave none. Check sys.executable.")
        assert self._process.stdin
        pickle.dump(request, self._process.stdin)
        self._process.stdin.flush()

    def _spans_of(self, pattern: str, seconds: float) -> list[list[Span]]:
        spans: list[list[Span]] | None = self._receive()
        if spans is None:
            self._slow.add(pattern)
            raise InputError(
                f"The redact pattern '{pattern}' did not finish within {seconds:.1f} seconds, so the text was not sent "
                "or shown. Rewrite it without a repeat inside a repeat, such as (a+)+, and with {1,64} in place of +."
            )
        return spans

    def _receive(self) -> Any:
        """The next reply, or None if the process has ended."""
        assert self._process
        assert self._process.stdout
        with suppress(EOFError, pickle.UnpicklingError):
            return pickle.load(self._process.stdout)
        return None


_matchers: dict[int, _Matcher] = {}


def find_spans(patterns: Sequence[str], texts: Sequence[str]) -> dict[str, list[Span]]:
    """For each text, where any of the patterns matches, in order.

    Raises:
        InputError: a pattern took too long.
    """
    by_pattern = _own_matcher().spans(patterns, list(map(str.__str__, texts)))  # A subclass would not unpickle.
    return {text: sorted(span for each in by_pattern for span in each[index]) for index, text in enumerate(texts)}


def _own_matcher() -> _Matcher:
    """A forked process must not talk over its parent's pipes."""
    return _matchers.setdefault(os.getpid(), _Matcher())


atexit.register(lambda: _own_matcher().stop())
