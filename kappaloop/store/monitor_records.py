"""What the monitor remembers between runs."""

from contextlib import AbstractContextManager

from kappaloop.store.locks import alone
from kappaloop.store.records import Records


class MonitorRecords(Records):
    def alone(self) -> AbstractContextManager[None]:
        """Keep other writers out, or two monitors would each send the same alert."""
        refusal = "Another monitor is at work on this store. Try again when it has finished."
        return alone(self._engine, "monitor", refusal=refusal)
