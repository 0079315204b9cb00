"""Cache markers, for providers that cache a prompt's start only where they are told to."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import pairwise
from typing import Any

from kappaloop.prompts.rendering import Messages
from kappaloop.prompts.transcript import end_of_instructions, end_of_shared_parts

_MARKER = {"cache_control": {"type": "ephemeral"}}
_PREFIXES_KEPT = 4096


class PromptCache:
    """Marks the parts of a prompt that the provider should cache.

    Writing to the cache costs more than plain input, so a trace is marked only if it will be sent again.
    """

    def __init__(self) -> None:
        self._written = OrderedDict[int, asyncio.Event]()

    @asynccontextmanager
    async def marked(
        self, messages: Messages, schema: object, *, is_shared: bool
    ) -> AsyncIterator[list[dict[str, Any]]]:
        """Yield the messages with their cache markers.

        Requests that share a trace wait for the first of them, since each would otherwise pay to write it to the cache.
        """
        system = messages[0]["content"]
        text = messages[1]["content"]
        trace_end = end_of_shared_parts(text) if is_shared else 0
        cuts = sorted({end_of_instructions(text), trace_end} - {0})
        blocks = [{"type": "text", "text": text[start:end], **_MARKER} for start, end in pairwise([0, *cuts])]
        marked: list[dict[str, Any]] = [
            {"role": "system", "content": [{"type": "text", "text": system, **_MARKER}]},
            {"role": "user", "content": [*blocks, {"type": "text", "text": text[max(cuts, default=0) :]}]},
        ]
        # The reply's schema is part of what the provider caches.
        key = hash((text[:trace_end], str(schema)))
        first = asyncio.Event()
        if trace_end and self._written.setdefault(key, first) is not first:
            await self._written[key].wait()
        if len(self._written) > _PREFIXES_KEPT:
            self._written.popitem(last=False)
        try:
            yield marked
        finally:
            first.set()
