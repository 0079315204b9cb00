"""Short chats in which the agent is polite or rude, and a stand-in judge that can tell."""

import pandas as pd

from tests.support.model_server import score

MODEL = "openai/judge"
POLITE = "Gladly, and thank you."
RUDE = "Go away."


def chat(number, *, polite):
    return [
        {"role": "user", "content": f"Please look at order {number}."},
        {"role": "assistant", "content": POLITE if polite else RUDE},
    ]


def chats(count, *, rude_every=2, prefix="run"):
    """A row for each run. `polite` is the truth, by construction."""
    politeness = [number % rude_every != 0 for number in range(count)]
    rows = [
        {"id": f"{prefix}-{number}", "messages": chat(f"{prefix}-{number}", polite=polite), "polite": polite}
        for number, polite in enumerate(politeness)
    ]
    return pd.DataFrame(rows)


def labels_of(runs):
    return pd.DataFrame({"trace_id": runs["id"], "judge": "polite", "annotator": "script", "score": runs["polite"]})


def tells_politeness(request):
    return score(int(POLITE in request.prompt))
