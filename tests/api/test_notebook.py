"""The example notebook runs in a real kernel, against a scripted judge."""

import re
import shutil
from pathlib import Path

import nbformat
from bs4 import BeautifulSoup
from nbclient import NotebookClient

from kappaloop.examples.example_set import example_runs
from kappaloop.prompts.transcript import Transcript
from tests.support.model_server import score
from tests.support.native import read_trace
from tests.support.records import REPOSITORY

NOTEBOOK = REPOSITORY / "docs" / "whole_job.ipynb"


def knows_the_labels():
    unsound = [
        Transcript(read_trace(run.record, place="example"), ["task", "steps"], max_chars=200_000).parts().values()
        for run in example_runs()
        if run.labels["reasoning_coherence"] < 4
    ]
    return lambda request: score(int(not any(all(part in request.prompt for part in parts) for parts in unsound)))


class WatchingClient(NotebookClient):
    """Also keeps the outputs that a later one replaces, as each step of a progress bar does."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.ever_shown = []

    def process_message(self, message, *arguments):
        self.ever_shown.append(message["content"].get("data", {}).get("text/html", ""))
        return super().process_message(message, *arguments)


def test_the_example_notebook_does_the_whole_job_with_no_shell_command(server, monkeypatch):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(re.search(r"^\s*[!%]|subprocess|os\.system", cell.source, re.M) for cell in cells)
    monkeypatch.setenv("OPENAI_API_KEY", "unused-key")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("IPYTHONDIR", str(Path("ipython").absolute()))
    server.answer = knows_the_labels()
    shutil.copytree(REPOSITORY / "datasets", "datasets")
    Path("docs").mkdir()

    client = WatchingClient(notebook, resources={"metadata": {"path": "docs"}})
    client.execute()

    nbformat.write(notebook, "executed.ipynb")
    outputs = [output for cell in cells for output in cell.outputs]
    assert [output.text for output in outputs if output.output_type == "stream"] == []
    page = BeautifulSoup("".join(output.data.get("text/html", "") for output in outputs), "html.parser")
    assert {"240 of 240 scored", "trusted"} <= {cell.text for cell in page.select("td")}
    assert "Release gate: pass" in page.text
    assert page.find("progress") is None
    assert any('<progress value="0" max="480">' in html for html in client.ever_shown)
    assert f"It makes {len(server.requests)} model calls." in notebook.cells[0].source
    written = {path.relative_to("docs/kappaloop-demo").as_posix() for path in Path("docs/kappaloop-demo").rglob("*")}
    assert {"judges/sound_reasoning.yaml", "calibration/sound_reasoning.json", "report.html"} <= written
