"""Fit panels on a fifth of the groups of two public sets, and measure them on the rest.

    python benchmarks/panels.py DATA_FOLDER [--splits 10]

Each split runs `calibrate --table` with the other labels blanked, and scores the file that --out writes with
scikit-learn. The result is Markdown on standard output.
"""

import argparse
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from rich.console import Console
from rich.progress import track
from sklearn.metrics import cohen_kappa_score

from kappaloop.workflows.calibrate.from_table import calibrate_table
from kappaloop.workflows.calibrate.options import AuditOptions, PanelOptions

THREE = ["GPT-5.2-Chat", "Gemini-3-Flash-Preview", "DeepSeek-V3.2"]


class Case(NamedTuple):
    title: str
    table: pd.DataFrame
    scores: list[str]
    pass_at: float
    options: PanelOptions = PanelOptions()
    shuffled: bool = False


def cases(data: Path) -> list[Case]:
    steps = pd.read_csv(data / "agentprocessbench" / "steps.csv")
    judges = list(steps.columns[steps.columns.get_loc("human") + 1 :])
    found = [
        Case("AgentProcessBench, 20 judges", steps, judges, 0),
        Case("The same, at most 3 members", steps, judges, 0, PanelOptions(max_members=3)),
        Case("The same, from 3 judges without the best", steps, THREE, 0),
        Case("The 20 judges, with 20% left to people", steps, judges, 0, PanelOptions(human_budget=0.2)),
    ]
    for aspect in ("fluency", "coherence"):
        table = pd.read_csv(data / "summeval" / f"{aspect}.csv")
        table["human"] = table.filter(like="human:").median(axis=1)
        found.append(Case(f"SummEval {aspect}, 6 judges", table, list(table.filter(like="llm:")), 4))
    shuffled = {"AgentProcessBench": found[0], "SummEval fluency": found[4]}
    return found + [Case(f"{name}, labels shuffled", *case[1:4], shuffled=True) for name, case in shuffled.items()]


def one_split(case: Case, seed: int, folder: Path) -> dict[str, float]:
    rng, table = np.random.default_rng(seed), case.table[["group", "human", *case.scores]].copy()
    groups = np.unique(table["group"])
    is_fitted = table["group"].isin(rng.choice(groups, len(groups) // 5, replace=False))
    if case.shuffled:
        table["human"] = rng.permutation(table["human"])
    table.assign(human=table["human"].where(is_fitted)).to_csv(folder / "in.csv", index=False)
    columns = {"human": ["human"], "scores": case.scores, "pass_at": case.pass_at, "group": "group"}
    report = calibrate_table(folder / "in.csv", AuditOptions(panel=case.options), **columns, out=folder / "out.csv")
    out, truth = pd.read_csv(folder / "out.csv")[~is_fitted], table["human"][~is_fitted] >= case.pass_at

    def kappa(decisions: pd.Series) -> float:
        known = decisions.notna()
        return cohen_kappa_score(truth[known], decisions[known].astype(bool))

    by_name = {each.title: each for each in report.assessments}
    chosen = report.choices[0].best
    return {
        **{f"raw {name}": kappa((out[name] >= case.pass_at).where(out[name].notna())) for name in case.scores},
        **{f"fitted {name}": kappa(out[f"{name}_passed"]) for name in case.scores},
        "Panel": kappa(out["panel_passed"]),
        "Members": len(by_name["panel"].judged.panel.panel.names),
        "Undecided": out[f"{chosen.title}_passed"].isna().mean(),
        "Chosen": kappa(out[f"{chosen.title}_passed"]),
        "Reported": chosen.evidence.kappa.value,
        "Panel chosen": chosen.title == "panel",
        "Any trusted": any(each.decision.trust == "trusted" for each in report.assessments),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--splits", type=int, default=10)
    given, rows = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as folder:
        for case in cases(given.data):
            seeds = track(range(given.splits), case.title, console=Console(stderr=True))
            means = pd.DataFrame([one_split(case, seed, Path(folder)) for seed in seeds]).mean()
            best = {f"Best {kind}": means.filter(regex=f"^{kind} ").max() for kind in ("raw", "fitted")}
            rows[case.title] = best | means[~means.index.str.match("raw |fitted ")].to_dict()
    table = pd.DataFrame.from_dict(rows, orient="index").map(lambda x: "" if pd.isna(x) else f"{x:.3f}")
    for cells in [["Set", *table.columns], ["---"] * (1 + table.shape[1]), *table.itertuples()]:
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
