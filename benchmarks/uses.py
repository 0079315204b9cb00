"""How often recorded judges earn each use from 200 labels on AgentProcessBench's steps, and how often rightly.

    python -m benchmarks.uses DATA_FOLDER [--draws 200] [--seed 0]

Each draw blanks all the other labels and calibrates the table. A promise is then held against every label of the
set. The result is Markdown on standard output.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from rich.console import Console
from rich.progress import track

from benchmarks.version_sets import TOP_FOUR, print_table, steps
from kappaloop import audit_table
from kappaloop.calibration.vote import DEFAULT_SHARE_RIGHT
from kappaloop.calibration.voting import apply_panel
from kappaloop.core.evidence import COMPARE_BAR
from kappaloop.workflows.calibrate.assessment import Assessment

LABELS = 200
WORST_FIVE = ["Llama-3.2-3B-Instruct", "Qwen3-4B", "Qwen3-8B", "Llama-3.1-8B-Instruct", "Qwen3-4B-Thinking-2507"]
Outcome = dict[str, object]


def calibrated(table: pd.DataFrame, scores: list[str], drawn: np.ndarray, **options: object) -> list[Assessment]:
    labelled = table[["task", *scores]].assign(human=table["human"].where(drawn))
    return audit_table(labelled, human="human", scores=scores, pass_at=1, **options).report.assessments


def comparing(case: str, table: pd.DataFrame, found: Assessment) -> Outcome:
    known = table.dropna(subset=found.title)
    passed = known[found.title] >= (found.evidence.threshold or 0)
    youden = passed[known["human"] == 1].mean() - passed[known["human"] == 0].mean()
    return {"case": f"compare, {case}", "granted": "compare" in found.standing.uses, "false": youden < COMPARE_BAR}


def voting(case: str, table: pd.DataFrame, assessments: list[Assessment]) -> Outcome:
    vote = next((each for each in assessments if "decide_when_sure" in each.standing.uses), None)
    outcome: Outcome = {"case": f"decide_when_sure, {case}", "granted": vote is not None}
    if vote:
        panel = vote.judged.panel.panel
        ruling = apply_panel(panel, {name: table[name].to_numpy() for name in panel.names})
        right = ((ruling.probability >= panel.threshold) == table["human"])[ruling.is_sure].mean()
        outcome |= {"false": right < DEFAULT_SHARE_RIGHT, "decides": ruling.is_sure.mean(), "right": right}
    return outcome


def one_draw(table: pd.DataFrame, group: str | None, seed: int, number: int) -> list[Outcome]:
    rng = np.random.default_rng([seed, number])
    drawn = rng.permutation(len(table)) < LABELS
    shuffled = table.assign(human=rng.permutation(table["human"]))
    outcomes = []
    for case, labels, scores in (
        ("top four", table, TOP_FOUR),
        ("worst five", table, WORST_FIVE),
        ("top four, labels shuffled", shuffled, TOP_FOUR),
    ):
        for found in calibrated(labels, scores, drawn, group=group):
            outcomes.append(comparing(case, labels, found))
            if case == "top four":
                outcomes.append({"case": "decide, top four", "granted": "decide" in found.standing.uses})
    three = list(list(combinations(TOP_FOUR, 3))[number % 4])
    votes = [("three of the top four", table, three)]
    if number % 5 == 0:
        votes += [("two of the top four", table, three[:2]), ("labels shuffled", shuffled, three)]
        votes.append(("three of the worst five", table, list(rng.choice(WORST_FIVE, 3, replace=False))))
    for case, labels, scores in votes:
        outcomes.append(
            voting(case, labels, calibrated(labels, list(map(str, scores)), drawn, group=group, panel=True))
        )
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    table = steps(given.data).table
    for title, group in (("Ungrouped", None), ("Grouped by task", "task")):
        with ProcessPoolExecutor() as pool:
            results = pool.map(partial(one_draw, table, group, given.seed), range(given.draws), chunksize=5)
            tracked = track(results, title, total=given.draws, console=Console(stderr=True))
            outcomes = pd.DataFrame([outcome for draw in tracked for outcome in draw])
        rows = {}
        for case, own in outcomes.groupby("case"):
            granted = own[own["granted"]].reindex(columns=["false", "decides", "right"]).astype(float).mean().dropna()
            figures = {"granted": own["granted"].mean(), **granted}
            rows[case] = {"tries": f"{len(own):,}", **{name: f"{value:.3f}" for name, value in figures.items()}}
        print_table(title, rows)


if __name__ == "__main__":
    main()
