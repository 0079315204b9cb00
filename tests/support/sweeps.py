"""Sweeps whose right verdicts are known by construction, and sweeps in processes of their own."""

import itertools
import subprocess
import sys
import threading
import zlib
from pathlib import Path

from tests.support.model_server import filled, says
from tests.support.records import read_lines, record, write_records

# A background job inherits an order to ignore Ctrl-C.
_AS_IN_A_TERMINAL = """import runpy, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
runpy.run_module("kappaloop", run_name="__main__")"""


def write_runs(count):
    write_records(record(f"t{number}") for number in range(count))


def by_prompt(request):
    """A verdict that depends on the whole prompt, so that one filed under another trace or judge shows."""
    prompt = request.prompt.partition("\nYour last reply")[0]
    return says(filled(request.schema, prompt, lambda options: options[zlib.crc32(prompt.encode()) % len(options)]))


def verdicts_in(name):
    fields = ("trace_id", "judge", "fingerprint", "order", "repeat", "status", "score", "reason", "calls", "notes")
    return [{field: line[field] for field in fields} for line in read_lines(name)]


def start_sweep(server, options):
    command = f"sweep runs.jsonl --model openai/judge --api-base {server.url} --json {options}".split()
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, "-c", _AS_IN_A_TERMINAL, *command], stdout=pipe, stderr=pipe, text=True)


def stall_after(server, answered, *, stalled):
    """Answer so many requests, and hang on the next. The event is set once `stalled` of them hang."""
    numbers, full = itertools.count(1), threading.Event()

    def answer(request):
        if not answered < (number := next(numbers)) <= answered + stalled:
            return by_prompt(request)
        if number == answered + stalled:
            full.set()
        return server.hang()

    server.answer = answer
    return full


def all_written(folder, *outcomes):
    """Every byte of the files in a folder, and of these commands' output."""
    files = b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())
    return files + "".join(outcome.out + outcome.err for outcome in outcomes).encode()
