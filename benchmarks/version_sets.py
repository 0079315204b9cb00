"""Public sets in which recorded judges scored several agent versions, and people labelled every item.

Steps and Runs are AgentProcessBench's, from 5 versions. A step passes at 0 or above, and a run if no step is wrong.
Coherence and Fluency are SummEval's summaries, from 16 versions, which pass at a median of 4.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

TOP_FOUR = ["Gemini-3-Flash-Preview-Thinking", "Kimi-K2.5-Thinking", "GPT-5.2-Chat", "DeepSeek-V3.2-Thinking"]
SUMMEVAL_JUDGES = ["llm:gpt-4o", "llm:gpt-4o-mini", "llm:gemini_flash"]


class VersionSet(NamedTuple):
    """`table` has the columns task, version and human (1 or 0), and one for each judge. `labels` are to calibrate."""

    name: str
    table: pd.DataFrame
    judges: list[str]
    labels: int

    def with_tasks_redrawn(self, rng: np.random.Generator) -> pd.DataFrame:
        """As many tasks again, drawn with replacement, so that the whole set stands for the truth."""
        rows = list(self.table.groupby("task").indices.values())
        drawn = [rows[at] for at in rng.integers(len(rows), size=len(rows))]
        tasks = np.repeat([f"task{number}" for number in range(len(drawn))], list(map(len, drawn)))
        return self.table.iloc[np.concatenate(drawn)].assign(task=tasks).reset_index(drop=True)


def steps(data: Path) -> VersionSet:
    table = pd.read_csv(data / "agentprocessbench" / "steps.csv")
    scores = table.iloc[:, table.columns.get_loc("human") + 1 :]
    version = "v" + table["sample_index"].astype(str)
    table = scores.assign(task=table["group"], version=version, human=(table["human"] >= 0).astype(int))
    return VersionSet("Steps", table, TOP_FOUR, 200)


def runs(data: Path) -> VersionSet:
    """A run passes if no step is wrong. A judge scores it from 3 to 0, by the share of steps that it calls wrong."""
    table = steps(data).table
    by_run = [table["task"], table["version"]]
    scores = table.drop(columns=["task", "version", "human"])
    wrong = (scores == -1).groupby(by_run).mean().where(scores.notna().groupby(by_run).any())
    graded = (3 - sum((wrong > share).astype(int) for share in (0, 0.2, 0.5))).where(wrong.notna())
    return VersionSet("Runs", graded.assign(human=table["human"].groupby(by_run).min()).reset_index(), TOP_FOUR, 150)


def summeval(data: Path, aspect: str) -> VersionSet:
    table = pd.read_csv(data / "summeval" / f"{aspect}.csv")
    human = (table.filter(like="human:").median(axis=1) >= 4).astype(int)
    table = table.filter(like="llm:").assign(
        task=table["group"], version=table["item"].str.split("__").str[1], human=human
    )
    return VersionSet(aspect.capitalize(), table, SUMMEVAL_JUDGES, 100)


def all_sets(data: Path) -> list[VersionSet]:
    return [steps(data), runs(data), summeval(data, "coherence"), summeval(data, "fluency")]


def print_table(title: str, rows: dict[str, dict[str, str]]) -> None:
    table = pd.DataFrame.from_dict(rows, orient="index").fillna("")
    for cells in [[title, *table.columns], ["---"] * (1 + table.shape[1]), *table.itertuples()]:
        print(f"| {' | '.join(cells)} |")
    print(flush=True)
