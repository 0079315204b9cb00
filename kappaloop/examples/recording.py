"""A capable model's replies to the four judges on the first example runs. datasets/README.md has the method."""

from pathlib import Path

RECORDED_RUNS = 120
RECORDED_REPLIES = Path(__file__).with_name("recorded-model-labelled-replies.jsonl")
# Every output names the model, so the name itself says what its verdicts are.
RECORDED_MODEL = "recorded/model-labelled"
ABOUT_THE_RECORDING = (
    f"The verdicts of {RECORDED_MODEL} are recorded and model-labelled, and are not API calls: one capable model "
    "answered many prompts in one context, blind to the labels."
)
