import threading
from pathlib import Path

import httpx
import pytest

from kappaloop.workflows.view.server import site_server
from kappaloop.workflows.workspace import Workspace


@pytest.fixture
def site():
    """Start the site on the project in this folder, and give a client that sends its own Origin, as a browser would."""
    started = []

    def site(**options):
        server = site_server(lambda: Workspace.at(Path()), port=0, **options)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        client = httpx.Client(
            base_url=server.url, headers={"Origin": server.url}, follow_redirects=True, timeout=120, trust_env=False
        )
        started.append((server, client))
        return client

    yield site
    for server, client in started:
        client.close()
        server.shutdown()
        server.server_close()
