"""The judges and traces that `compare` and `probe` work on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from kappaloop.core.errors import InputError
from kappaloop.core.judge import Judge
from kappaloop.judges.plan_search import with_finders
from kappaloop.store.database import store_exists
from kappaloop.store.store import open_store
from kappaloop.workflows.bias.shelf import Shelf
from kappaloop.workflows.swept import swept_judges
from kappaloop.workflows.workspace import Workspace


@dataclass(frozen=True)
class JudgesAndTraces:
    """The judges to test, and the traces to test them on.

    `swept` holds the versions of the judges that calibration measures. Testing another version does not displace them.
    """

    traces: Shelf
    judges: Sequence[Judge]
    swept: Sequence[Judge]

    @classmethod
    def choose(
        cls,
        workspace: Workspace,
        traces: Shelf | None = None,
        names: Sequence[str] = (),
        models: Sequence[str] = (),
        settings: Mapping[str, Any] | None = None,
    ) -> Self:
        """Pick the judges and the traces.

        With `traces`, judges are built as a sweep builds them. Without, both judges and traces come from the store.
        """
        if traces and not store_exists(workspace.store_path):
            return cls(traces, workspace.judges(names, models, settings), [])
        if settings and not traces:
            flag = f"--{next(iter(settings)).replace('_', '-')}"
            raise InputError(f"Without files, judges keep the settings they were swept with. Leave out {flag}.")
        with open_store(workspace.store_path) as store:
            if traces:
                return cls(traces, workspace.judges(names, models, settings), store.current_judges())
            judges = swept_judges(workspace, store, names, models)
            return cls(Shelf(store.traces()), judges, store.current_judges())

    @property
    def models(self) -> list[str]:
        return [judge.model for judge in with_finders(self.judges)]

    @property
    def unswept(self) -> list[Judge]:
        """The judges of which no version has been swept."""
        known = {(judge.name, judge.model) for judge in self.swept}
        return [judge for judge in self.judges if (judge.name, judge.model) not in known]

    @property
    def notes(self) -> list[str]:
        """A warning for each judge that differs from the version that was swept last."""
        current = {judge.fingerprint for judge in (*self.swept, *self.unswept)}
        return [
            f"This {judge.name} on {judge.model} is not the version that was swept last, so calibrate and report "
            "will not show these results. To test that version, name no files."
            for judge in self.judges
            if judge.fingerprint not in current
        ]
