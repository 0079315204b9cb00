"""Make the README's picture of a run's page, from the example runs and the recorded model's verdicts on them.

    python benchmarks/run_screenshot.py kappaloop-demo docs/images/run.png

The folder is one that `kappaloop demo` made. It needs Chromium on the PATH.
"""

import argparse
import shutil
import threading
from pathlib import Path

from playwright.sync_api import sync_playwright

from kappaloop.workflows.view.server import site_server
from kappaloop.workflows.workspace import Workspace


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("picture", type=Path)
    given = parser.parse_args()
    with site_server(lambda: Workspace.at(given.folder), port=0) as server, sync_playwright() as playwright:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 860})
        page.goto(f"{server.url}/run?id=coding-012")
        page.evaluate("scrollTo(0, 0)")
        page.screenshot(path=given.picture)
        server.shutdown()


if __name__ == "__main__":
    main()
