"""Compare the pass-rate interval with those of judgy, ppi-python and cje-eval, on the same draws of labels.

    pip install judgy==0.1.0 ppi-python==0.2.3 cje-eval==0.9.3
    python benchmarks/pass_rate_peers.py DATA_FOLDER [--cases main] [--draws 1000] [--seed 0] [--without cje-eval]

DATA_FOLDER holds agentprocessbench/steps.csv and summeval/<aspect>.csv. Each draw reveals the labels of a
uniform sample of rows, and every method sees all the scores. The truth is the pass rate of all the rows that
the judge scored. Intervals are 95% and clipped to [0, 1]. The result is a Markdown table on standard output.

Peers keep their defaults, with one exception: judgy resamples 1,000 times, since its 20,000 would take hours.
judgy also refuses some draws, which are left out of its figures. The five other judges of docs/measurements.md are
`--cases held-out --draws 2000 --seed 2 --without judgy cje-eval`.
"""

import argparse
import logging
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cje import calibrated_mean_ci
from judgy import estimate_success_rate
from ppi_py import ppi_mean_ci

from kappaloop.calibration.design import Design
from kappaloop.calibration.pass_rate import corrected_pass_rate
from kappaloop.core.arrays import Flags, Floats, Integers
from kappaloop.display.progress import status_line
from kappaloop.files.table import read_table

LABELS = (60, 200)
LEAST_COVERAGE = 0.93
JUDGY_RESAMPLES = 1000
# The main cases are a strong, a middling and a weak judge of steps, and one judge of summaries. They were in
# view while the method was chosen; the held-out ones were not.
CASES = {
    "main": [
        ("steps", "Gemini-3-Flash-Preview-Thinking"),
        ("steps", "Qwen3-30B-A3B-Thinking-2507"),
        ("steps", "Llama-3.1-8B-Instruct"),
        ("coherence", "gpt-4o"),
        ("fluency", "gpt-4o"),
    ],
    "held-out": [
        ("steps", "GPT-5.2-Chat"),
        ("steps", "DeepSeek-V3.2"),
        ("steps", "Qwen3-8B"),
        ("coherence", "gemini_pro"),
        ("fluency", "llama-31"),
    ],
}

Interval = tuple[float, float]


@dataclass(frozen=True)
class Judged:
    """Per row: the judge's score on a scale of 0 to 1, its verdict at the pass level, and the people's."""

    scores: Floats
    verdicts: Flags
    human: Flags


class Result(NamedTuple):
    """Coverage and mean width over the draws that got an interval, and the number that did not."""

    coverage: float
    width: float
    refused: int

    def __str__(self) -> str:
        return f"{self.coverage:.3f} / {self.width:.4f}" + (f" ({self.refused} refused)" if self.refused else "")


def load(data: Path, subject: str, judge: str) -> Judged:
    if subject == "steps":
        path, raters, pass_at = data / "agentprocessbench" / "steps.csv", ["human"], 0
    else:
        path, raters, pass_at = data / "summeval" / f"{subject}.csv", [f"human:e{n}" for n in range(3)], 4
        judge = f"llm:{judge}"
    table = read_table(path, [*raters, judge])
    scores, level = np.array(table.numbers(judge)), np.median([table.numbers(rater) for rater in raters], axis=0)
    scores, level = scores[~np.isnan(scores)], level[~np.isnan(scores)]
    return Judged((scores - scores.min()) / np.ptp(scores), scores >= pass_at, level >= pass_at)


def with_kappaloop(rows: Judged, labelled: Integers, seed: int) -> Interval:
    """The call that `evidence.measure` makes for `calibrate --table`."""
    population, rng = Design.of(len(rows.scores)), np.random.default_rng(seed)
    found = corrected_pass_rate(
        rows.scores, labelled, rows.human[labelled], population=population, sample=population[labelled], rng=rng
    )
    return (math.nan, math.nan) if found.low is None or found.high is None else (found.low, found.high)


def with_judgy(rows: Judged, labelled: Integers, seed: int) -> Interval:
    np.random.seed(seed)  # judgy draws from the global generator.
    rest = np.delete(rows.verdicts, labelled)
    _, low, high = estimate_success_rate(rows.human[labelled], rows.verdicts[labelled], rest, JUDGY_RESAMPLES)
    return low, high


def with_ppi(predictions: Floats, human: Flags, labelled: Integers) -> Interval:
    rest = np.delete(predictions, labelled)
    low, high = ppi_mean_ci(human[labelled].astype(float), predictions[labelled], rest, alpha=0.05)
    return low.item(), high.item()


def with_cje(rows: Judged, labelled: Integers, seed: int) -> Interval:
    labels = np.full(len(rows.scores), np.nan)
    labels[labelled] = rows.human[labelled]
    low, high = calibrated_mean_ci(rows.scores, labels, seed=seed).ci
    return low, high


METHODS: dict[str, Callable[[Judged, Integers, int], Interval]] = {
    "kappaloop": with_kappaloop,
    "judgy": with_judgy,
    "ppi-python, scores": lambda rows, labelled, _: with_ppi(rows.scores, rows.human, labelled),
    "ppi-python, verdicts": lambda rows, labelled, _: with_ppi(rows.verdicts.astype(float), rows.human, labelled),
    "cje-eval": with_cje,
}


def attempt(method: str, rows: Judged, labelled: Integers, seed: int) -> Interval:
    try:
        return METHODS[method](rows, labelled, seed)
    except (ValueError, RuntimeError):
        return math.nan, math.nan


def result_of(intervals: list[Interval], truth: float) -> Result:
    ends = np.array(intervals)
    low, high = ends[np.isfinite(ends).all(axis=1)].clip(0, 1).T
    return Result(float(np.mean((low <= truth) & (truth <= high))), float(np.mean(high - low)), len(ends) - len(low))


def outcome(results: dict[str, Result]) -> str:
    ours = results["kappaloop"]
    if ours.coverage < LEAST_COVERAGE:
        return "covers too little"
    narrower = [name for name, peer in results.items() if peer.coverage >= LEAST_COVERAGE and peer.width < ours.width]
    return f"wider than {' and '.join(narrower)}" if narrower else "met"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", choices=list(CASES), default="main")
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--without", nargs="+", choices=["judgy", "cje-eval"], default=[], help="skip a slow peer")
    given = parser.parse_args()
    methods = [name for name in METHODS if name not in given.without]
    # The peers warn on many draws, which would bury the progress.
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")

    table = [["Set", "Judge", "Labels", *methods, "Target"], ["---"] * (len(methods) + 4)]
    rng = np.random.default_rng(given.seed)
    with status_line() as on_status:
        for subject, judge in CASES[given.cases]:
            rows = load(given.data, subject, judge)
            for size in LABELS:
                intervals: dict[str, list[Interval]] = {name: [] for name in methods}
                for number in range(given.draws):
                    on_status(f"{subject}, {judge}, {size} labels: draw {number + 1} of {given.draws}")
                    labelled, seed = rng.choice(len(rows.scores), size, replace=False), int(rng.integers(2**31))
                    for name in methods:
                        intervals[name].append(attempt(name, rows, labelled, seed))
                results = {name: result_of(found, float(rows.human.mean())) for name, found in intervals.items()}
                table.append([subject, judge, str(size), *map(str, results.values()), outcome(results)])
    for cells in table:
        print(f"| {' | '.join(cells)} |")
    error = math.sqrt(LEAST_COVERAGE * (1 - LEAST_COVERAGE) / given.draws)
    print(f"\nCoverage / mean width over {given.draws:,} draws. A coverage has a standard error of about {error:.3f}.")
    print(f"The target: cover at least {LEAST_COVERAGE}, and be no wider than any peer that also does.")
    print(", ".join(f"{name} {version(name)}" for name in dict.fromkeys(name.split(",")[0] for name in methods)))


if __name__ == "__main__":
    main()
