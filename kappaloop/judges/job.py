"""One verdict to obtain: what is asked for it, and how the reply is read."""

from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

from kappaloop.core.extras import extras_hash, redacted_for, with_extras
from kappaloop.core.judge import Judge
from kappaloop.core.redaction import Redactor
from kappaloop.core.rubric import TracePart
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import CallVerdict, Order, Status, Verdict, VerdictKey
from kappaloop.judges.replies import ParsedReply, TopLogprobs, expected_level, fused_schema
from kappaloop.judges.unit_replies import Part, UnitReplies, read_reply, reading_of_calls, replies_of
from kappaloop.prompts.fused import render_fused
from kappaloop.prompts.rendering import Messages, render
from kappaloop.prompts.shortening import Focus
from kappaloop.prompts.transcript import Transcript
from kappaloop.prompts.wording import wording_of

NO_REASON = "Score-only mode gives no reason."
_AFTER_THE_STEPS = {"plan", "revisions", "expected"}


class Shown(Protocol):
    """What fitting a prompt into a model's window needs to know of the text of one run or two."""

    length: int
    shortened_from: int | None


@dataclass(frozen=True)
class Job:
    """One verdict to obtain. `fruitless_search` is the outcome of asking a model for the plan, if that gave none."""

    judge: Judge
    trace: Trace
    order: Order = "original"
    repeat: int = 0
    fruitless_search: Verdict | None = None

    @property
    def runs(self) -> list[Trace]:
        """The traces that the judge is shown."""
        return [self.trace]

    def about(self, runs: Sequence[Trace]) -> Self:
        """The job with others in the place of its `runs`."""
        return replace(self, trace=runs[0])

    @property
    def run_hash(self) -> str:
        """The hash of the `runs`."""
        return self.trace.hash

    @property
    def extras_hash(self) -> str | None:
        return extras_hash(self.judge.rubric, *self.runs)

    @property
    def key(self) -> VerdictKey:
        return VerdictKey(self.judge.fingerprint, with_extras(self.run_hash, self.extras_hash), self.order, self.repeat)

    @property
    def why_not_applicable(self) -> str | None:
        """What the trace lacks for this judge, if anything."""
        settings = self.judge.settings
        if lack := self.judge.rubric.why_not_applicable(self.trace, settings.procedure):
            return lack
        if settings.reference and self.trace.reference is None and not settings.procedure:
            return "The judge is reference-guided, and the trace has no reference."
        return None

    @property
    def needs_model(self) -> bool:
        return not (self.why_not_applicable or (self.fruitless_search and self.fruitless_search.status == "error"))

    def verdict_without_model(self) -> Verdict:
        """The verdict of a job that needs no model. Where the search for a plan failed, nobody knows if it applies."""
        search = self.fruitless_search
        if search and search.status == "error":
            return self.verdict("error", reason=f"the search for a plan failed: {search.reason}")
        return self.verdict("not_applicable", reason=self.why_not_applicable, notes=(search.reason,) if search else ())

    @property
    def reverses_levels(self) -> bool:
        return self.order == "swapped"

    @property
    def asked_together(self) -> list[Judge]:
        """The judges whose questions are in this job's prompt.

        A judge stays in the list even if its verdict is already stored, since the prompt would otherwise be a different
        one.
        """
        procedure = self.judge.settings.procedure
        fused = [
            judge for judge in self.judge.fused_judges if not judge.rubric.why_not_applicable(self.trace, procedure)
        ]
        return fused or [self.judge]

    @property
    def replies(self) -> UnitReplies:
        return replies_of(self.judge.rubric)

    @property
    def sees(self) -> list[TracePart]:
        return list(dict.fromkeys(part for judge in self.asked_together for part in judge.rubric.sees))

    @property
    def prompt_key(self) -> Hashable:
        """A key that is equal for those jobs of one trace that a single reply answers."""
        if not self.judge.fused:
            return self.key
        return self.judge.fused_judges[0].fingerprint, self.judge.fused, self.order, self.repeat

    @property
    def start_of_prompt(self) -> Hashable | None:
        """A key that is equal for those jobs of one trace whose requests are the same up to the end of the steps.

        It is None if no other request can start as this one does.
        """
        judge = self.judge
        rubric = self.judge.rubric
        if judge.settings.score_only and rubric.judged.is_marked:
            return None
        opening = judge.template.partition("{{")[0]
        form = (rubric.unit, rubric.scale)
        return judge.model, judge.settings, frozenset(self.sees) - _AFTER_THE_STEPS, judge.fused or (opening, form)

    def redacted(self) -> Self:
        """The job as the model may see it. Verdicts keep the key of the original."""
        patterns = self.judge.settings.redact
        return self._hidden_by(Redactor(patterns)) if patterns else self

    def transcript(self, max_chars: int) -> Shown:
        return self._transcript(max_chars, Focus())

    def transcript_of(self, part: Part, max_chars: int) -> Shown:
        if not isinstance(part, range):
            return self.transcript(max_chars)
        return self._transcript(max_chars, self.replies.focus(part))

    def transcripts(self) -> Iterator[tuple[Part, Shown]]:
        """What each prompt asks about, with the text that it is first tried with."""
        max_chars = self.judge.settings.max_trace_chars
        whole = None
        for part in self.parts():
            if isinstance(part, range):
                yield part, self.transcript_of(part, max_chars)
            else:
                yield part, (whole := whole or self.transcript(max_chars))

    def prompt(self, transcript: Any, part: Part = None) -> Messages:
        """The messages for a transcript that this job made."""
        if self.judge.fused:
            return render_fused(self.asked_together, self.trace, transcript, self.order)
        return render(self.judge, self.trace, transcript, self.order, part=part)

    def reply_schema(self) -> dict[str, Any]:
        # Gemini refuses a list whose length is fixed and large. A local model needs it, to stop in time.
        is_bounded = self.judge.prompt_format == 1 or (self.judge.is_local and len(self.parts()) == 1)
        schemas = {
            each.name: replies_of(each.rubric).schema(
                each.rubric, len(each.rubric.judged.markable(self.trace)) if is_bounded else None
            )
            for each in self.asked_together
        }
        return fused_schema(schemas) if self.judge.fused else schemas[self.judge.name]

    def read(self, reply: str, part: range | None = None) -> ParsedReply:
        under = self.judge.name if self.judge.fused else None
        return read_reply(reply, self.judge.rubric, self.trace, under=under, part=part)

    def parts(self) -> list[Part]:
        """What each prompt asks about. A judge of calls or steps has several on a long run, or in score-only mode."""
        return self.replies.parts(self.judge, self.trace)

    def answer_tokens(self) -> dict[str, int]:
        return wording_of(self.judge.rubric).answer_tokens(self.judge.rubric)

    async def read_first_tokens(self, ask: Callable[[int | None], Awaitable[TopLogprobs]]) -> ParsedReply:
        """Get a score in score-only mode, from the probabilities of one-token answers.

        `ask` puts the question about one call, or about the whole trace if it is given None.
        """
        answers = self.answer_tokens()
        if not (calls := self.judge.rubric.judged.markable(self.trace)):
            return ParsedReply(score=expected_level(await ask(None), answers), reason=NO_REASON)
        chances = {number: expected_level(await ask(number), answers) for number in calls}
        return reading_of_calls([CallVerdict(call=n, correct=p > 0.5, probability=p) for n, p in chances.items()])

    def verdict(self, status: Status, **content: Any) -> Verdict:
        plan = self.trace.plan if status != "not_applicable" and "plan" in self.judge.rubric.sees else None
        return Verdict(
            trace_id=self.trace.id,
            group=self.trace.group,
            judge=self.judge.name,
            model=self.judge.model,
            status=status,
            plan_source=plan.source if plan else None,
            fingerprint=self.judge.fingerprint,
            trace_hash=self.run_hash,
            extras_hash=self.extras_hash,
            order=self.order,
            repeat=self.repeat,
            **content,
        )

    def adopt(self, verdict: Verdict) -> Verdict:
        """Take over the verdict of a trace with the same content."""
        return replace(verdict, trace_id=self.trace.id, group=self.trace.group)

    def _transcript(self, max_chars: int, focus: Focus) -> Transcript:
        return Transcript(
            self.trace,
            self.sees,
            max_chars=max_chars,
            prompt_format=self.judge.prompt_format,
            focus=focus.calls,
            judged_steps=focus.steps,
            metadata=self.judge.rubric.metadata,
        )

    def _hidden_by(self, redactor: Redactor) -> Self:
        trace = redacted_for(self.judge.rubric, self.trace, redactor)
        settings = self.judge.settings
        settings = settings.model_copy(update={"procedure": settings.procedure and redactor.text(settings.procedure)})
        return replace(self, trace=trace, judge=self.judge.changed(settings=settings))
