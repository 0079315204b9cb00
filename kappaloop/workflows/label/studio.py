"""Start the project's Label Studio, and choose which server to talk to.

`LABEL_STUDIO_URL` and `LABEL_STUDIO_API_KEY` select a Label Studio of your own, in place of the one that
`kappaloop studio` starts. Set both, or neither.
"""

import os
from dataclasses import dataclass
from urllib.parse import urlsplit

from kappaloop.annotation.studio.client import Address, connect
from kappaloop.annotation.studio.server import LocalServer
from kappaloop.core.errors import InputError, StudioError
from kappaloop.core.progress import OnStatus
from kappaloop.workflows.workspace import Workspace

_URL = "LABEL_STUDIO_URL"
_TOKEN = "LABEL_STUDIO_API_KEY"


@dataclass(frozen=True, kw_only=True)
class RunningStudio:
    """Where Label Studio runs. `credentials_file` holds the owner's password, and is None for a team's own server."""

    url: str
    invite_url: str
    credentials_file: str | None


def start_studio(
    workspace: Workspace, *, host: str | None = None, port: int | None = None, on_status: OnStatus = lambda text: None
) -> RunningStudio:
    """Start the project's server, unless it runs already or the environment names a team's own."""
    server = LocalServer(workspace.studio_folder)
    if _team_address() is None:
        server.start(host=host, port=port, on_status=on_status)
    elif host or port:
        raise InputError(
            f"{_URL} selects your own server, so --host and --port have no use. Leave out one or the other."
        )
    address = studio_address(workspace)
    with connect(address) as studio:
        credentials = str(server.credentials_file) if address.is_local else None
        return RunningStudio(url=address.url, invite_url=studio.invite_link(), credentials_file=credentials)


def stop_studio(workspace: Workspace) -> bool:
    """Stop the project's own server, and tell whether it was running."""
    return LocalServer(workspace.studio_folder).stop()


def studio_address(workspace: Workspace) -> Address:
    """Return the team's server if the environment names one, or else the project's own running server."""
    if address := _team_address():
        return address
    server = LocalServer(workspace.studio_folder)
    if url := server.url:
        return Address(url, server.credentials.token, is_local=True)
    raise StudioError(f"Label Studio is not running. Run `kappaloop studio`, or set {_URL} and {_TOKEN}.")


def _team_address() -> Address | None:
    """Read and check the address of a team's own server in the environment. Return None if none is set."""
    url, token = (os.environ.get(name, "").strip() for name in (_URL, _TOKEN))
    if not (url or token):
        return None
    if not (url and token):
        raise InputError(f"{_TOKEN if url else _URL} is not set. Set both {_URL} and {_TOKEN}, or neither.")
    try:
        parts = urlsplit(url)
        is_plain = parts.scheme in {"http", "https"} and parts.hostname and parts.port != 0 and not parts.username
    except ValueError:
        is_plain = False
    if not is_plain or not url.isprintable():
        raise InputError(f"{_URL} must look like https://labels.example.com, with no password in it. Correct it.")
    if not (token.isascii() and token.isprintable()) or " " in token:
        raise InputError(f"{_TOKEN} holds more than a token. Copy only the token, from Account & Settings.")
    return Address(url.rstrip("/"), token)
