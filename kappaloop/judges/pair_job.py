"""A judge's verdict on which of two runs is better."""

from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from kappaloop.core.extras import redacted_for
from kappaloop.core.judge import Judge
from kappaloop.core.pair import pair_hash
from kappaloop.core.redaction import Redactor
from kappaloop.core.trace import Trace
from kappaloop.judges.job import NO_REASON, Job
from kappaloop.judges.replies import SLOTS, ParsedReply, TopLogprobs, likeliest_answer, read_winner, winner_schema
from kappaloop.judges.unit_replies import Part, UnitReplies
from kappaloop.prompts.pairs import PairTranscript, render_pair
from kappaloop.prompts.rendering import Messages


@dataclass(frozen=True, kw_only=True)
class PairJob(Job):
    """A job that asks a judge which of two runs is better.

    `trace` is the candidate, which the original order shows first. The score is +1 if it wins, -1 if the baseline does,
    and 0 for a tie.
    """

    baseline: Trace

    @property
    def runs(self) -> list[Trace]:
        return [self.trace, self.baseline]

    def about(self, runs: Sequence[Trace]) -> Self:
        return replace(self, trace=runs[0], baseline=runs[1])

    @property
    def run_hash(self) -> str:
        return pair_hash(self.baseline.hash, self.trace.hash)

    @property
    def why_not_applicable(self) -> str | None:
        return super().why_not_applicable or Job(self.judge, self.baseline).why_not_applicable

    @property
    def reverses_levels(self) -> bool:
        return False

    @property
    def asked_together(self) -> list[Judge]:
        return [self.judge]  # A pair has one winner, so even a fused judge asks alone.

    @property
    def replies(self) -> UnitReplies:
        return UnitReplies()  # One reply is about both runs as a whole, whatever the rubric's unit.

    @property
    def prompt_key(self) -> Hashable:
        """A key that is equal for the jobs of one pair that a single reply answers.

        A fused judge and its plain variant send the same prompt, so they share a call.
        """
        judge = self.judge
        settings = judge.settings.model_dump_json(exclude={"max_tokens"})
        return (
            judge.name,
            judge.model,
            judge.rubric,
            judge.template,
            judge.prompt_format,
            settings,
            self.extras_hash,
            self.order,
            self.repeat,
        )

    @property
    def start_of_prompt(self) -> None:
        return None

    def transcript(self, max_chars: int) -> PairTranscript:
        first, second = (self.trace, self.baseline) if self.order == "original" else (self.baseline, self.trace)
        return PairTranscript(
            first, second, self.judge.rubric, max_chars=max_chars, prompt_format=self.judge.prompt_format
        )

    def prompt(self, transcript: Any, part: Part = None) -> Messages:
        return render_pair(self.judge, transcript)

    def reply_schema(self) -> dict[str, Any]:
        return winner_schema()

    def read(self, reply: str, part: range | None = None) -> ParsedReply:
        return self._naming_the_run(read_winner(reply))

    def answer_tokens(self) -> dict[str, int]:
        return SLOTS

    async def read_first_tokens(self, ask: Callable[[int | None], Awaitable[TopLogprobs]]) -> ParsedReply:
        return self._naming_the_run(ParsedReply(score=likeliest_answer(await ask(None), SLOTS), reason=NO_REASON))

    def _hidden_by(self, redactor: Redactor) -> Self:
        # One redactor for both, so that a value has the same number in either run.
        return replace(super()._hidden_by(redactor), baseline=redacted_for(self.judge.rubric, self.baseline, redactor))

    def _naming_the_run(self, slot: ParsedReply) -> ParsedReply:
        return slot if self.order == "original" else replace(slot, score=0 - slot.score)
