"""What a sweep asks about each trace, and how that follows from the user's choices."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from kappaloop.core.digest import digest
from kappaloop.core.errors import InputError
from kappaloop.core.extras import KeyedRun, judged_hash
from kappaloop.core.judge import Judge
from kappaloop.core.progress import OnWarning
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Order, VerdictKey
from kappaloop.judges.fusion import fuse
from kappaloop.judges.job import Job
from kappaloop.judges.plan_search import with_finders
from kappaloop.store.store import open_store_if_any
from kappaloop.workflows.workspace import Workspace

if TYPE_CHECKING:  # A sweep with no calibration file starts faster without it.
    from kappaloop.workflows.saved_judge.rule import DecisionRule
    from kappaloop.workflows.saved_judge.saved import SavedJudge

# A judge, the order of its levels, and the number of the repeat.
Asking = tuple[Judge, Order, int]


@dataclass(frozen=True)
class Questions:
    """The verdicts that a sweep wants for each trace.

    `rules` has the calibrated judges that decide from them, and `saved` their files, if the user named those.
    """

    askings: Sequence[Asking]
    rules: "Sequence[DecisionRule]" = ()
    saved: "Sequence[SavedJudge]" = ()

    @classmethod
    def of_judges(cls, judges: Sequence[Judge], *, swap: bool = False, repeats: int = 1) -> Self:
        """Every order and repeat of each judge."""
        orders: list[Order] = ["original", "swapped"] if swap else ["original"]
        return cls(list(product(judges, orders, range(repeats))))

    @classmethod
    def of_rules(cls, rules: "Sequence[DecisionRule]", *, stages: int | None = None) -> Self:
        """All that calibrated judges may need, or with `stages` what the first so many stages of a panel need."""
        return cls(list(dict.fromkeys(each for rule in rules for each in rule.askings(stages).values())), rules)

    @cached_property
    def judges(self) -> list[Judge]:
        return list(dict.fromkeys(judge for judge, _, _ in self.askings))

    @property
    def models(self) -> list[str]:
        return [judge.model for judge in with_finders(self.judges)]

    @cached_property
    def name(self) -> str:
        """A hash that is the same for all sweeps that ask the same, so that they can share the work."""
        return digest(sorted(self.keys(KeyedRun(""))))

    @cached_property
    def has_extras(self) -> bool:
        return any(judge.rubric.has_extras for judge in self.judges)

    def keys(self, run: Trace | KeyedRun) -> list[VerdictKey]:
        return [
            VerdictKey(judge.fingerprint, judged_hash(judge.rubric, run), order, repeat)
            for judge, order, repeat in self.askings
        ]

    def work_hash(self, trace: Trace) -> str:
        """A hash that is the same for traces that share all their verdicts."""
        return digest(self.keys(trace)) if self.has_extras else trace.hash

    def jobs(self, traces: Iterable[Trace], given: set[VerdictKey] | None = None) -> list[Job]:
        """A job for each asking on each trace.

        Equal runs that differ in an extra still share their other verdicts. To get a job for those only once, pass the
        same set as `given` with each batch.
        """
        jobs = [Job(judge, trace, order, repeat) for trace in traces for judge, order, repeat in self.askings]
        if given is None or not self.has_extras:
            return jobs
        fresh = []
        for job in jobs:
            if job.key not in given:
                given.add(job.key)
                fresh.append(job)
        return fresh


def choose_questions(
    workspace: Workspace,
    *,
    names: Sequence[str],
    models: Sequence[str],
    settings: Mapping[str, Any],
    calibrations: Sequence[Path],
    swap: bool,
    repeats: int,
    fused: bool,
    warn: OnWarning,
) -> Questions:
    """The questions of the named judges on the named models, or else of the judges in calibration files."""
    if not calibrations:
        judges = workspace.judges(names, models, settings)
        judges = fuse(judges) if fused else judges
        _warn_of_a_lost_finder(workspace, judges, warn)
        return Questions.of_judges(judges, swap=swap, repeats=repeats)
    if names or models or settings or fused or swap or repeats > 1:
        raise InputError(
            "--calibration fixes the judges, their models and their modes. Leave out the options that set those."
        )

    from kappaloop.workflows.saved_judge.file import calibration_files
    from kappaloop.workflows.saved_judge.saved import SavedJudge

    saved = [SavedJudge.load(path) for path in calibration_files(calibrations)]
    with open_store_if_any(workspace.store_path) as store:
        saved = [judge.as_known_to(workspace, store) for judge in saved]
    for judge in saved:
        if not judge.standing.uses:
            warn(str(judge.why_not("compare")))
        elif not judge.standing.decides_runs:
            warn(f"{judge.path} is good for comparing rates only. Do not act on its `passed` for a single run.")
        if outdated := judge.why_outdated(workspace):
            warn(outdated)
    return replace(Questions.of_rules([judge.rule for judge in saved]), saved=saved)


def _warn_of_a_lost_finder(workspace: Workspace, judges: Sequence[Judge], warn: OnWarning) -> None:
    with open_store_if_any(workspace.store_path) as store:
        finding = {(each.name, each.variant) for each in (store.current_judges() if store else ()) if each.plan_finder}
    if lost := [judge.name for judge in judges if (judge.name, judge.variant) in finding and not judge.plan_finder]:
        warn(
            f"{lost[0]} was last swept with --find-plans. Without it, labels and calibration leave out the runs whose "
            "plan was quoted. Sweep with it again, which reuses the stored answers, or set `plan_finder` in the config."
        )
