"""Two runs in one prompt. The judge's own template sets the standard, and only the closing question differs."""

from kappaloop.core.judge import Judge, PromptFormat
from kappaloop.core.rubric import Rubric, TracePart
from kappaloop.core.trace import Trace
from kappaloop.prompts.rendering import Messages, fill_template, messages_of, reference_text
from kappaloop.prompts.transcript import Transcript
from kappaloop.prompts.wording import wording_of

_OF_THE_TASK = ("task", "tools", "metadata", "expected")


class PairTranscript:
    """The text of runs A and B, each within half of `max_chars`. A task or tool list that they share is shown once."""

    def __init__(
        self, first: Trace, second: Trace, rubric: Rubric, *, max_chars: int, prompt_format: PromptFormat
    ) -> None:
        self.traces = first, second
        self._sides = [
            Transcript(
                trace, rubric.sees, max_chars=max_chars // 2, prompt_format=prompt_format, metadata=rubric.metadata
            )
            for trace in self.traces
        ]
        self.length = sum(side.length for side in self._sides)
        full_length = sum(side.shortened_from or side.length for side in self._sides)
        self.shortened_from = full_length if self.length < full_length else None

    def blocks(self) -> list[tuple[TracePart, str]]:
        """The fenced parts: first those that the runs share, then A's, then B's.

        Each run is named in its fences, which no trace can forge.
        """
        first, second = (side.parts() for side in self._sides)
        shared = [(part, text) for part, text in first.items() if part in _OF_THE_TASK and text == second[part]]
        return shared + [
            (part, text.replace(">", f' run="{letter}">', 1))
            for letter, parts in (("A", first), ("B", second))
            for part, text in parts.items()
            if (part, text) not in shared
        ]


def render_pair(judge: Judge, transcript: PairTranscript) -> Messages:
    blocks = transcript.blocks()
    traces = transcript.traces
    body = fill_template(
        judge,
        {part: "\n".join(text for kind, text in blocks if kind == part) for part in judge.rubric.shown},
        whole="\n".join(text for _, text in blocks),
        reference="\n".join(dict.fromkeys(reference_text(judge, trace) for trace in traces)),
        has_tool_schemas=all(trace.tools for trace in traces),
    )
    better = wording_of(judge.rubric).better
    question = (
        f'Two runs of one task are shown, marked run="A" and run="B". Give no score. Decide which run {better} '
        "the standard above. Their order and their length mean nothing."
    )
    reply = (
        "Answer with one word: A, B or tie."
        if judge.settings.score_only
        else "Reply with one JSON object. Write the reason before you decide.\n"
        '{"reason": "<a few sentences that cite step numbers>", "winner": "<A, B or tie>"}'
    )
    return messages_of(body, f"{question}\n{reply}")
