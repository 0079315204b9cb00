"""Calibrate a recorded judge on one agent version, then give the pass rate of each other one, and gate it.

    python -m benchmarks.new_versions DATA_FOLDER [--cases 3200] [--seed 0] [--judges others]

Calibration, the saved judge's rate and the gate's conditions are the product's own. Only the store and the model
calls are left out, since the verdicts are recorded. The result is Markdown on standard output.

Tasks are the groups, and are redrawn with replacement for each case. A calibration whose labels allow no threshold is
left out. The stratified sample labels at most half of the runs. The rows for --table and for the labelled version have
only 200 to 800 cases each. In the gate's two rows for other baselines, the baseline is a third version.
"""

import argparse
import math
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rich.console import Console
from rich.progress import track

from benchmarks.version_sets import VersionSet, all_sets, print_table
from kappaloop import audit_table
from kappaloop.annotation.sampling import draw_order, stratify
from kappaloop.calibration.design import Design, group_keys
from kappaloop.calibration.evidence import Observations
from kappaloop.calibration.version_labels import count_labels
from kappaloop.core.estimate import Estimate
from kappaloop.core.measurement import Measured, Value
from kappaloop.core.verdict import Tally
from kappaloop.core.version_labels import VersionLabels
from kappaloop.judges.definitions import Catalogue
from kappaloop.monitoring.gate import Standards
from kappaloop.workflows.calibrate.assessment import JudgeScores, assess
from kappaloop.workflows.gate.conditions import ConditionChecker
from kappaloop.workflows.measure.run import Scoring
from kappaloop.workflows.measure.verdicts import metrics_of
from kappaloop.workflows.saved_judge.file import Calibration
from kappaloop.workflows.saved_judge.rates import corrected_rate
from kappaloop.workflows.saved_judge.saved import SavedJudge

FRESH = (0, 20, 40, 80)
MARGIN = 0.05
REAL_DROP = 0.10
# A calibration file needs a judge. This one is never asked.
JUDGE = Catalogue(Path()).judge("plan_quality", "recorded/judge", defaults={}, overrides={})
Case = dict[str, Any]


def calibrated(rows: pd.DataFrame, labels: int, *, stratified: bool, rng: np.random.Generator) -> Calibration | None:
    """Calibrate on a sample of these rows. None if the labels allow no threshold, as when all of them pass."""
    scores = rows["score"].to_numpy()
    strata = (
        stratify(scores[:, None], np.zeros(len(rows), dtype=bool)) if stratified else np.zeros(len(rows), dtype=int)
    )
    human = np.full(len(rows), np.nan)
    drawn = draw_order(strata, np.ones(len(rows)), rng=rng)[:labels]
    human[drawn] = rows["human"].to_numpy()[drawn]
    population = Design.of(len(rows), groups=group_keys(rows["task"].tolist()))
    observations = Observations(
        scores=scores, human=human, at_pass_level=scores > 0, pass_level=None, population=population, strata=strata
    )
    judged = JudgeScores(name="judge", observations=observations, tally=Tally(), versions=rows["version"].tolist())
    (found,) = assess([judged], kappa_bar=0.6, seed=0)
    if found.evidence.threshold is None:
        return None
    results = {"decision": found.decision, "evidence": found.evidence, "agent_versions": found.version_labels}
    return Calibration(members=(JUDGE,), verdicts=Tally(), **results)


def fresh_labels(rows: pd.DataFrame, size: int, threshold: float, rng: np.random.Generator) -> list[VersionLabels]:
    if not size:
        return []
    drawn = rows.iloc[rng.permutation(len(rows))[:size]]
    judged, passed = ((each["score"] >= threshold).to_numpy() for each in (rows, drawn))
    design = Design.of(size, groups=group_keys(drawn["task"].tolist()))
    version = rows["version"].iloc[0]
    return [count_labels(version, judged, passed, drawn["human"].to_numpy() == 1, design, is_fresh=True)]


def rate_of(calibration: Calibration, rows: pd.DataFrame) -> Estimate:
    passed = (rows["score"] >= calibration.evidence.threshold).to_numpy()
    return corrected_rate(calibration, passed, rows["task"].tolist(), rows["version"].tolist())


def scored(kind: str, estimate: Estimate, truth: float, **more: Any) -> Case:
    if estimate.value is None:
        return {"kind": kind, **more}
    covers = float(estimate.low - 1e-9 <= truth <= estimate.high + 1e-9)
    error = abs(estimate.value - truth)
    return {"kind": kind, "covers": covers, "width": estimate.high - estimate.low, "error": error, **more}


def gated(kind: str, calibration: Calibration, new: pd.DataFrame, old: pd.DataFrame, truth: float) -> Case:
    judge = SavedJudge(calibration.rule, calibration)
    blank = {"key": "", "id": "", "hash": "", "length": 0, "started_at": None, "finish_reason": "", "tool_names": []}

    def measured(rows: pd.DataFrame) -> list[Measured]:
        passes = (rows["score"] >= calibration.evidence.threshold).tolist()
        return [
            Measured(
                group=task, task=task, facets={"agent_version": name}, values={judge.metric: Value(passed)}, **blank
            )
            for task, name, passed in zip(rows["task"].tolist(), rows["version"].tolist(), passes, strict=True)
        ]

    scoring = Scoring(metrics_of(judge), {judge.metric: judge}, None, [])
    checker = ConditionChecker(scoring, measured(new), Standards(), raw=False)
    condition = checker.against_baseline(judge.metric, measured(old), MARGIN)
    can_compare = "compare" in judge.standing.uses
    return scored(kind, condition.estimate, truth, result=condition.result, change=round(truth, 9), compare=can_compare)


def from_a_table(old: pd.DataFrame, new: pd.DataFrame, labels: int, fresh: int, rng: np.random.Generator) -> Estimate:
    """The new version's rate from `calibrate --table`, which fits its threshold to the fresh labels too."""
    parts = [
        rows.assign(human=rows["human"].where(rng.permutation(len(rows)) < count))
        for rows, count in ((old, labels), (new, fresh))
    ]
    columns = {"human": "human", "scores": "score", "group": "task", "agent_version": "version"}
    (found,) = audit_table(pd.concat(parts), pass_at=1, **columns).report.assessments
    return next(each.pass_rate for each in found.versions if each.agent_version == new["version"].iloc[0])


def one_draw(data: VersionSet, seed: int, number: int) -> Iterator[Case]:
    rng = np.random.default_rng([seed, number])
    judge = data.judges[number % len(data.judges)]
    data = data._replace(table=data.table[["task", "version", "human"]].assign(score=data.table[judge]).dropna())
    truth = data.table.groupby("version")["human"].mean()
    labelled = truth.index[number // len(data.judges) % len(truth)]
    others = truth.index.drop(labelled)
    rows, later = (dict(list(data.with_tasks_redrawn(rng).groupby("version"))) for _ in range(2))
    old = rows[labelled]

    for size in FRESH:
        version = rng.choice(others)
        rate = from_a_table(old, rows[version], data.labels, size, rng)
        yield scored(f"From a table, {size} fresh", rate, truth[version])
    # Labelling every run would be no sample at all, so a stratified one takes at most half of them.
    for how, labels in (("Uniform", data.labels), ("Stratified", min(data.labels, len(old) // 2))):
        calibration = calibrated(old, labels, stratified=how == "Stratified", rng=rng)
        if calibration is None:
            continue
        threshold = calibration.evidence.threshold
        yield scored(f"{how}, new runs of the labelled version", rate_of(calibration, later[labelled]), truth[labelled])
        older_file = calibration.model_copy(update={"format_version": 3})
        for version in others:
            new = rows[version]
            yield scored(f"{how}, 0 fresh, older file", rate_of(older_file, new), truth[version])
            for size in FRESH:
                blended = calibration.with_fresh(fresh_labels(new, size, threshold, rng))
                yield scored(f"{how}, {size} fresh", rate_of(blended, new), truth[version])
                if data.name == "Steps" or (how == "Stratified" and size != 40):
                    continue
                yield gated(f"{how}, {size} fresh", blended, new, old, truth[version] - truth[labelled])
                if (how, size) == ("Uniform", 40):
                    third = rng.choice(others.drop(version))
                    change = truth[version] - truth[third]
                    yield gated("40 fresh, baseline with no labels", blended, new, rows[third], change)
                    both = blended.with_fresh(fresh_labels(rows[third], size, threshold, rng))
                    yield gated("40 fresh on each side", both, new, rows[third], change)


def cases_of(data: VersionSet, seed: int, number: int) -> list[Case]:
    return list(one_draw(data, seed, number))


def rate_cell(cases: pd.DataFrame) -> str:
    return f"{cases['covers'].mean():.3f} / {cases['width'].mean():.3f} / {cases['error'].mean():.3f}"


def gate_cell(cases: pd.DataFrame) -> str:
    """Coverage, all wrong decisions, drops that pass, sound versions that fail, real drops found, sound that pass."""
    change, result = cases["change"], cases["result"]
    outcomes = [
        (change < -MARGIN, "pass"),
        (change >= 0, "fail"),
        (change <= -REAL_DROP, "fail"),
        (change >= 0, "pass"),
    ]
    shares = [(result[where] == outcome).mean() for where, outcome in outcomes]
    wrong = sum((where & (result == outcome)).mean() for where, outcome in outcomes[:2])
    return " / ".join(f"{share:.3f}" for share in [cases["covers"].mean(), wrong, *shares])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", type=int, default=3200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--judges", choices=["usual", "others"], default="usual", help="others: the rest of each set")
    given = parser.parse_args()
    rates, gates = {}, {}
    for data in all_sets(given.data):
        if given.judges == "others":
            data = data._replace(judges=list(data.table.columns.difference(["task", "version", "human", *data.judges])))
        versions = data.table["version"].nunique()
        cycle = versions * len(data.judges)
        draws = cycle * math.ceil(given.cases / (versions - 1) / cycle)
        with ProcessPoolExecutor() as pool:
            results = pool.map(partial(cases_of, data, given.seed), range(draws), chunksize=10)
            tracked = track(results, data.name, total=draws, console=Console(stderr=True))
            cases = pd.DataFrame([case for draw in tracked for case in draw])
        of_gate = cases.get("result", pd.Series(index=cases.index)).notna()
        for kind, own in cases[~of_gate].groupby("kind"):
            rates.setdefault(kind, {})[data.name] = rate_cell(own)
        rates.setdefault("Cases", {})[data.name] = f"{((cases['kind'] == 'Uniform, 0 fresh') & ~of_gate).sum():,}"
        for kind, own in cases[of_gate].groupby("kind"):
            gates.setdefault(kind, {})[data.name] = gate_cell(own)
            if kind == "Uniform, 0 fresh":
                usable = own[own["compare"].astype(bool)]
                cell = f"{gate_cell(usable)} ({len(usable) / len(own):.0%} of cases)"
                gates.setdefault(f"{kind}, judges that earned compare", {})[data.name] = cell
    print_table("Pass rate: coverage / width / mean error", rates)
    print_table("Gate: coverage / wrong / drops passed / sound failed / drops found / sound passed", gates)


if __name__ == "__main__":
    main()
