"""Time `calibrate --table` against a pandas read of the same file, imports included.

    pip install pandas
    python benchmarks/table_speed.py [--rows 100000] [--labels 2000] [--pairs 5]

Each side is a fresh process, and the two take turns after one untimed run each. The result is a Markdown
table of medians on standard output.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

from kappaloop.display.progress import status_line
from kappaloop.files.table import write_csv

ROWS_PER_GROUP = 4
# Per case: whether scores are continuous, and whether rows are grouped.
CASES = {
    "Whole-number scores": (False, False),
    "Continuous scores": (True, False),
    "Whole-number scores, `--group`": (False, True),
    "Continuous scores, `--group`": (True, True),
}


def write_table(path: Path, *, rows: int, labels: int, continuous: bool) -> None:
    """People and a judge grade from 1 to 5, with noise, a quality that rows of one task partly share."""
    rng, task_count = np.random.default_rng(0), max(1, rows // ROWS_PER_GROUP)
    tasks = rng.integers(task_count, size=rows)
    quality = 3.8 + rng.normal(0, 0.7, task_count)[tasks] + rng.normal(0, 0.7, rows)
    human, scores = quality + rng.normal(0, 0.4, (2, rows))
    grades = np.where(rng.permutation(rows) < labels, human.round().clip(1, 5).astype(int).astype(str), "")
    shown = scores if continuous else scores.round().clip(1, 5).astype(int)
    body = ([f"run-{row}", f"task-{tasks[row]}", grades[row], str(shown[row])] for row in range(rows))
    write_csv(path, [["id", "task", "human", "score"], *body])


def seconds(arguments: list[str], folder: Path) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--labels", type=int, default=2000)
    parser.add_argument("--pairs", type=int, default=5)
    given = parser.parse_args()
    read = ["-c", "import pandas; pandas.read_csv('scores.csv')"]
    calibrate = ["-m", "kappaloop", "calibrate", "--table=scores.csv", "--human=human", "--score=score", "--pass-at=4"]

    table = [["Table", "kappaloop", "pandas", "Ratio"], ["---"] * 4]
    with tempfile.TemporaryDirectory() as name, status_line() as on_status:
        folder = Path(name)
        for case, (continuous, grouped) in CASES.items():
            write_table(folder / "scores.csv", rows=given.rows, labels=given.labels, continuous=continuous)
            command, pairs = [*calibrate, "--group=task"] if grouped else calibrate, []
            for number in range(given.pairs + 1):
                on_status(f"{case}: pair {number} of {given.pairs}")
                pairs.append((seconds(command, folder), seconds(read, folder)))
            ours, theirs = np.array(pairs[1:]).T
            table.append([case, f"{median(ours):.2f} s", f"{median(theirs):.2f} s", f"{median(ours / theirs):.1f}"])
    for cells in table:
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
