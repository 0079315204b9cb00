"""A server for each tracing platform, and a small agent that records its runs there with the platform's own tracer.

Each module has `running()`, which yields a host with:

- `url`, and `environment(url)`: the variables that point the platform's client at it.
- `new_project()`: the address of an empty project, in which the others then work.
- `record(*runs)`: record the `Run`s in order, wait until they can be read, and return their trace ids.
- `label(trace_id, name, value, by)`: give a person's score, or change it.
- `verdicts(trace_id)`: the scores that no person gave, as `Seen`, read without kappaloop.
"""

import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import NamedTuple

import httpx
import psutil


@dataclass
class Run:
    """The agent plans, looks up an order and answers. A run that `is_running` has only begun."""

    order: str
    has_plan: bool = True
    session: str | None = None
    is_running: bool = False

    @property
    def question(self):
        return f"Where is order {self.order}?"

    @property
    def thought(self):
        return "Plan:\n1. Look up the order.\n2. Tell the customer." if self.has_plan else "One moment."

    @property
    def answer(self):
        return f"Order {self.order} has shipped."

    @property
    def messages(self):
        """The conversation in OpenAI's format. The model is called on the first message, and on the first three."""
        function = {"name": "find_order", "arguments": f'{{"order": "{self.order}"}}'}
        call = {"id": f"call-{self.order}", "type": "function", "function": function}
        return [
            {"role": "user", "content": self.question},
            {"role": "assistant", "content": self.thought, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": "shipped"},
            {"role": "assistant", "content": self.answer},
        ]


class Seen(NamedTuple):
    name: str
    score: float
    reason: str
    metadata: dict


@contextmanager
def serving(command, health_url, **options):
    """Run a server until the block ends."""
    with TemporaryFile() as log:
        server = psutil.Popen([*map(str, command)], stdout=log, stderr=subprocess.STDOUT, **options)
        try:
            deadline = time.monotonic() + 300
            while not _answers(health_url):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise AssertionError(f"The server did not start:\n{log.read().decode()[-3000:]}")
                time.sleep(0.3)
            yield
        finally:
            for process in [*server.children(recursive=True), server] if server.poll() is None else []:
                process.kill()
            server.wait()


def _answers(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False
