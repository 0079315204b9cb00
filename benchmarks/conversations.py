"""Cut tau-bench's conversations into a trace for each turn, shuffle and join them, and count those that come back.

python -m benchmarks.conversations DATA_FOLDER/tau_bench/traces.jsonl.gz
"""

import gzip
import json
import random
import sys
import warnings
from functools import partial
from typing import Any

from kappaloop import load_traces
from tests.support.turns import REPLAYS, as_chat_logs, as_spans

CUTS = {"chat logs": as_chat_logs, "chat logs, no times": partial(as_chat_logs, timed=False), "spans": as_spans}


def as_traced(messages: list[Any]) -> list[Any]:
    """No model call's span holds what follows the agent's last message."""
    return messages[: max(number for number, each in enumerate(messages, 1) if each["role"] == "assistant")]


def main(path: str) -> None:
    with gzip.open(path) as file:
        chats = {each["id"]: each["messages"] for each in map(json.loads, file)}
    warnings.simplefilter("ignore")
    for name, cut in CUTS.items():
        logged = {key: as_traced(messages) for key, messages in chats.items()} if cut is as_spans else chats
        originals = {run.id: run.hash for run in load_traces([{"id": k, "messages": m} for k, m in logged.items()])}
        for replay in REPLAYS:
            pieces = [piece for key, messages in logged.items() for piece in cut(key, messages, replay)]
            random.Random(0).shuffle(pieces)
            equal = sum(run.hash == originals[run.id] for run in load_traces(pieces, join_sessions=True))
            print(f"{name}; history: {replay}; {len(pieces):,} records: {equal} of {len(chats)} equal", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
