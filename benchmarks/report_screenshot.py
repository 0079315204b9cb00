"""Make the README's picture of the report, from AgentProcessBench's recorded judges and its annotators' labels.

    python benchmarks/report_screenshot.py DATA_FOLDER docs/images/report.png

It needs Chromium on the PATH. The page shows aggregates only.
"""

import argparse
import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

from kappaloop import audit_table

JUDGES = ["Gemini-3-Flash-Preview-Thinking", "Kimi-K2.5-Thinking", "GPT-5.2-Chat", "Llama-3.3-70B-Instruct"]
CREDIT = "Steps, recorded verdicts and human labels are from AgentProcessBench (RUCBM), labelled by its annotators."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("picture", type=Path)
    given = parser.parse_args()
    table = given.data / "agentprocessbench" / "steps.csv"
    found = audit_table(table, human="human", scores=JUDGES, pass_at=0, group="group", slices="dataset")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 1000})
        page.set_content(found.to_html(title="Four judges on AgentProcessBench", notes=[CREDIT]))
        page.screenshot(path=given.picture)


if __name__ == "__main__":
    main()
