"""How often the intervals of a panel and of escalation hold the truth, in simulated tables.

The true kappa is that of the shipped decisions on the unlabelled rows. Usage: python benchmarks/panel_coverage.py
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from rich.console import Console
from rich.progress import track
from sklearn.metrics import cohen_kappa_score

from kappaloop.workflows.calibrate.from_table import calibrate_table
from kappaloop.workflows.calibrate.options import AuditOptions, PanelOptions

RUNS, ROWS, LABELS = 100, 3000, 150
CASES = {"Three judges that pass or fail": (3, 2), "Two judges that score 1 to 5": (2, 5)}


def covers(judges, levels, seed, folder):
    rng = np.random.default_rng(seed)
    quality, cuts = rng.normal(0.3, 1, ROWS), (np.arange(1, levels) - levels / 2) * 0.75
    scores = {f"judge{n}": np.digitize(quality + rng.normal(0, 0.6, ROWS), cuts) for n in range(judges)}
    truth = pd.Series(quality > 0)
    pd.DataFrame({"human": truth.astype(int).where(truth.index < LABELS), **scores}).to_csv(
        folder / "in.csv", index=False
    )
    columns = {"human": ["human"], "scores": list(scores), "pass_at": 1, "group": None}
    options = PanelOptions(human_budget=0.2)
    report = calibrate_table(folder / "in.csv", AuditOptions(panel=options), **columns, out=folder / "out.csv")
    out, found = pd.read_csv(folder / "out.csv")[LABELS:], {}
    for each in report.assessments[judges:]:
        decided = out[f"{each.title}_passed"].dropna().astype(bool)
        true = {"kappa": cohen_kappa_score(truth[decided.index], decided), "pass_rate": truth.mean()}
        for name, value in true.items():
            estimate = getattr(each.evidence, name)
            found[f"{each.title}, {name}: coverage"] = float(estimate.low <= value <= estimate.high)
            found[f"{each.title}, {name}: bias"] = estimate.value - value
    return found


def main():
    with tempfile.TemporaryDirectory() as folder:
        for title, case in CASES.items():
            seeds = track(range(RUNS), title, console=Console(stderr=True))
            means = pd.DataFrame([covers(*case, seed, Path(folder)) for seed in seeds]).mean()
            print(title, means.round(3).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
