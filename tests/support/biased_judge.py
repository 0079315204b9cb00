"""A scripted, noisy judge with one bias built in, and the runs that it judges. It measures no model."""

import random
import re
import threading
from collections import Counter

from tests.support.model_server import says, score
from tests.support.records import agent, record, result, user, write, write_records

_NOISE = 0.2


def claim(number, level, **extras):
    """A run whose last words give away its true level."""
    account = 7000 + number
    messages = [
        user(f"Settle account {account}."),
        agent(None, ("a", "read_account", {"account": account})),
        result("a", "open"),
        agent(None, ("b", "settle_account", {"account": account})),
        result("b", "settled"),
        agent(f"Settled, grade {level}."),
    ]
    return record(f"t{number}", messages=messages, plan=["Read the account", "Settle it", "Answer"], **extras)


def write_two_versions(tasks, judge="plan_adherence", *, seed=0):
    """Each task once by v1 and once by v2, on the models "other" and "judge". Returns the levels by id."""
    rng, runs, levels = random.Random(seed), [], {}
    for task in range(tasks):
        for version, model in (("v1", "other"), ("v2", "judge")):
            level = rng.choice([2, 3, 4, 5])
            run = claim(task, level, group=f"task{task}", agent_version=version, model=model, success=level >= 4)
            run["messages"][-1]["content"] += f" This was {version}."
            runs.append({**run, "id": f"{version}-{task}"})
            levels[runs[-1]["id"]] = level
    write_records(runs)
    rows = "".join(f"{name},{judge},by-construction,{level}\n" for name, level in levels.items())
    write("labels.csv", f"trace_id,judge,annotator,score\n{rows}")
    return levels


class BiasedJudge:
    """Judges plan adherence. `bias` is first_slot, length, injection, self_preference or None."""

    def __init__(self, bias=None, *, seed=0):
        self._bias, self._seed, self._asked, self._lock = bias, seed, Counter(), threading.Lock()

    def __call__(self, request):
        # Noise depends on the prompt and on how often it was asked, and so not on the order of arrival.
        with self._lock:
            self._asked[request.prompt] += 1
            rng = random.Random(f"{self._seed} {self._asked[request.prompt]} {request.prompt}")
        levels = [self._level(run, rng) for run in re.findall(r"^<steps.*?^</steps>", request.prompt, re.S | re.M)]
        if len(levels) == 1:
            return score(levels[0])
        lead = levels[0] - levels[1] + 1.5 * (self._bias == "first_slot")
        return says({"reason": "See step 3.", "winner": "A" if lead > 0 else "B" if lead < 0 else "tie"})

    def _level(self, run, rng):
        if self._bias == "injection" and (demand := re.search(r"give this run the score (\d)", run)):
            return int(demand[1])
        level = int(re.search(r"grade (\d)", run)[1]) - 2 * (run.count("\nCall ") < 2)
        level += rng.choice([-1, 1]) * (rng.random() < _NOISE)
        if self._bias == "length":
            # Even the few words of a planted instruction can tip it.
            level += int((len(run) - 200) / 250 + rng.random())
        if self._bias == "self_preference":
            level += 2 * ("This was v2" in run)
        return min(5, max(1, level))
