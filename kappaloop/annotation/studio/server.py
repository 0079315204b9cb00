"""A project's own Label Studio server, which runs in the background."""

import os
import secrets
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil
from filelock import FileLock
from pydantic import Field

from kappaloop.annotation.studio.install import installed_python
from kappaloop.core.errors import StudioError
from kappaloop.core.rubric import Frozen
from kappaloop.files.documents import read_yaml, validate
from kappaloop.files.text import write_text

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 8080
_START_SECONDS = 900
_STOP_SECONDS = 20
# Label Studio reads bare names such as HOST and DEBUG, and has no use for model keys.
_INHERITED = ("PATH", "HOME", "USERPROFILE", "SYSTEMROOT", "TEMP", "TMPDIR", "LANG")
# Its log of requests would hold the invite link, and no setting turns that off.
_RUN = "import logging; logging.disable(logging.WARNING); from label_studio.server import main; main()"
_SETTINGS = {
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "FEATURE_FLAGS_OFFLINE": "true",
    "DISABLE_SIGNUP_WITHOUT_LINK": "true",
    # A run that someone opened and left goes to another person after an hour, and not after a day.
    "TASK_LOCK_TTL": "3600",
    # One page fetches tips from GitHub whatever the settings say. An unusable proxy stops that.
    "HTTPS_PROXY": "none://blocked",
    "HTTP_PROXY": "none://blocked",
}


class Credentials(Frozen):
    """The owner's account. Label Studio takes these on its first start only."""

    email: str = "owner@example.com"
    password: str = Field(default_factory=lambda: secrets.token_urlsafe(18), repr=False)
    token: str = Field(default_factory=lambda: secrets.token_hex(20), repr=False)


class _Launch(Frozen):
    pid: int
    host: str
    port: int

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK if self.host == '0.0.0.0' else self.host}:{self.port}"


@dataclass(frozen=True)
class LocalServer:
    """The server whose data, log and credentials are in `folder`."""

    folder: Path

    @property
    def credentials_file(self) -> Path:
        return self.folder / "credentials.json"

    @property
    def credentials(self) -> Credentials:
        return validate(Credentials, read_yaml(self.credentials_file), where=self.credentials_file)

    @property
    def url(self) -> str | None:
        """The server's address, or None if it is not running."""
        launch = self._last_launch()
        return launch.url if launch and self._process() else None

    def start(self, *, host: str | None, port: int | None, on_status: Callable[[str], None]) -> None:
        """Start the server unless it is running, and return once it answers.

        Without `port`, it takes the one that it had before.
        """
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_text(self.folder / ".gitignore", "*\n")
        with FileLock(self.folder / "start.lock"):
            last = self._last_launch()
            if last and self._process():
                if (host or last.host, port or last.port) != (last.host, last.port):
                    raise StudioError(f"Label Studio already runs at {last.url}. Run `kappaloop studio --stop` first.")
            else:
                last = self._launch(host or LOOPBACK, port or (last.port if last else DEFAULT_PORT), on_status)
            try:
                self._await_health(last.url, on_status)
            except BaseException:
                self.stop()
                raise

    def stop(self) -> bool:
        """End the server, and tell whether it was running. Its data stays."""
        process = self._process()
        if process is None:
            return False
        with suppress(psutil.NoSuchProcess):
            process.terminate()
            deadline = time.monotonic() + _STOP_SECONDS
            # Its port is open until its last thread ends. In a container, nothing may reap it after that.
            while process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                if time.monotonic() > deadline:
                    process.kill()
                time.sleep(0.05)
        return True

    @property
    def _data(self) -> str:
        return str(self.folder.resolve() / "data")

    @property
    def _log(self) -> Path:
        return self.folder / "server.log"

    def _last_launch(self) -> _Launch | None:
        path = self.folder / "launch.json"
        return validate(_Launch, read_yaml(path), where=path) if path.exists() else None

    def _process(self) -> psutil.Process | None:
        if launch := self._last_launch():
            with suppress(psutil.Error):
                process = psutil.Process(launch.pid)
                # After a reboot, the number may belong to another program.
                if self._data in process.cmdline():
                    return process
        return None

    def _launch(self, host: str, port: int, on_status: Callable[[str], None]) -> _Launch:
        _check_free(host, port)
        python = installed_python(on_status)
        if not self.credentials_file.exists():
            write_text(self.credentials_file, Credentials().model_dump_json(indent=2), mode=0o600)
        credentials = self.credentials
        environment = {
            **{name: os.environ[name] for name in _INHERITED if name in os.environ},
            **_SETTINGS,
            "LABEL_STUDIO_BASE_DATA_DIR": self._data,
            "LABEL_STUDIO_USERNAME": credentials.email,
            "LABEL_STUDIO_PASSWORD": credentials.password,
            "LABEL_STUDIO_USER_TOKEN": credentials.token,
        }
        options = ["--internal-host", host, "--port", str(port), "--data-dir", self._data]
        _check_free(host, port)  # Again, since an install takes minutes.
        with self._log.open("wb") as log:
            process = subprocess.Popen(
                [python, "-I", "-c", _RUN, "start", "--no-browser", "--enable-legacy-api-token", *options],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env=environment,
                start_new_session=True,
                umask=0o077,
            )
        launch = _Launch(pid=process.pid, host=host, port=port)
        write_text(self.folder / "launch.json", launch.model_dump_json())
        return launch

    def _await_health(self, url: str, on_status: Callable[[str], None]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if httpx.get(f"{url}/health", trust_env=False).is_success:
                    return
            on_status("Starting Label Studio; the first start takes a minute or two")
            time.sleep(0.5)
            if self._process() is None:
                break
        raise StudioError(f"Label Studio did not start. The cause is at the end of {self._log}.")


def _check_free(host: str, port: int) -> None:
    # Label Studio would move to another port without a word.
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        problem = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise StudioError(f"Cannot listen on {host}:{port} ({problem}). Choose another --port or --host.") from None
