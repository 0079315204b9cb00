"""Programs that run a recipe through its harness, on a scripted agent. They run in the harnesses' environment.

Each takes sets of tasks, and writes for each set every task's result and reason, and the harness's own average.
"""

import json
import sys
from pathlib import Path

ANSWER = "The claim is open."
_other_hosts = []


def _keep_to_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", b"127.0.0.1"):
        _other_hosts.append(str(arguments[0]))
        raise OSError("The tests stay on loopback.")


sys.addaudithook(_keep_to_loopback)


def first_words(task):
    return "I will look." if "unplanned" in task else "Plan:\n1. Read the claim\n2. Answer"


def main(evaluate):
    found = [evaluate(tasks) for tasks in json.loads(sys.argv[1])]
    Path("found.json").write_text(json.dumps({"sets": found, "other_hosts": _other_hosts}))
