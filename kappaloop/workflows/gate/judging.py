"""Obtaining the verdicts that a gate needs, or estimating their cost, a batch of runs at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from kappaloop.core.errors import InputError
from kappaloop.core.verdict import Usage, Verdict
from kappaloop.files.spool import batches
from kappaloop.judges.budget import OverBudgetError
from kappaloop.judges.job import Job
from kappaloop.judges.runner import batch_size, progress_over_batches
from kappaloop.store.store import open_store_if_any
from kappaloop.workflows.gate.sides import Sides
from kappaloop.workflows.saved_judge.rule import DecisionRule, gather
from kappaloop.workflows.sweep.costs import DryRun, dry_run
from kappaloop.workflows.sweep.inheritance import inherited
from kappaloop.workflows.sweep.judging import CallOptions, Judging, lacking
from kappaloop.workflows.sweep.questions import Questions
from kappaloop.workflows.sweep.survey import SweepInput
from kappaloop.workflows.workspace import Workspace

_KEYS_AT_ONCE = 500


class Spent(NamedTuple):
    """What the verdicts took. `stopped` says why the cap on cost ended the work, if it did."""

    usage: Usage
    stopped: str | None


def judge_runs(workspace: Workspace, rules: Sequence[DecisionRule], sides: Sides, call_options: CallOptions) -> Spent:
    """Put the rules' verdicts on both sides into the store, where the next check finds them. It gets no trace."""
    if not rules:
        return Spent(Usage(), None)
    on_progress = progress_over_batches(call_options.on_progress, _count_lacking(workspace, rules, sides))
    judging = Judging(workspace, replace(call_options, on_progress=on_progress), Questions.of_rules(rules).judges)

    def obtain(jobs: list[Job]) -> list[Verdict]:
        with open_store_if_any(workspace.store_path) as store:
            if store:  # A sweep takes these over too, and a dry run counts on it.
                store.put_verdicts(inherited(store, lacking(store, jobs)).values())
        return judging.obtain(jobs)

    try:
        with naming_the_judges_price():
            for batch in batches(sides.traces(), batch_size(judging.concurrency)):
                gather(rules, batch, obtain)
    except OverBudgetError as error:
        return Spent(judging.usage, str(error))
    return Spent(judging.usage, None)


def estimate_judging(
    workspace: Workspace, rules: Sequence[DecisionRule], sides: Sides, call_options: CallOptions
) -> DryRun:
    """Estimate what `judge_runs` would cost, if every stage of a panel were asked."""
    # A gate stores no trace, so an id that the store has for another run is no clash, and nothing is replaced.
    estimate = dry_run(workspace, sides.traces(), Questions.of_rules(rules), call_options, replace_traces=True)
    return replace(estimate, input=SweepInput(plans_by_rule_alone=False, traces=estimate.traces))


@contextmanager
def naming_the_judges_price() -> Iterator[None]:
    """Make advice about a judge's price name the flag of `check`, where --price is the agent's."""
    try:
        yield
    except InputError as error:
        if "--price " not in str(error):
            raise
        raise InputError(str(error).replace("--price ", "--judge-price ")) from None


def _count_lacking(workspace: Workspace, rules: Sequence[DecisionRule], sides: Sides) -> int:
    """Count the verdicts that are sure to be asked for, which leaves out a panel's later stages."""
    questions = Questions.of_rules(rules, stages=1)
    count = 0
    with open_store_if_any(workspace.store_path) as store:
        for keys in batches({key for trace in sides.traces() for key in questions.keys(trace)}, _KEYS_AT_ONCE):
            count += len(keys) - (len(store.settled(keys)) if store else 0)
    return count
