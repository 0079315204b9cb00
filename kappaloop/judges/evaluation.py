"""From one judge and one trace to one verdict."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol, Self

from kappaloop.core.judge import Judge
from kappaloop.core.redaction import Redactor
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import CallVerdict, Order, Status, Verdict, VerdictKey
from kappaloop.judges.failures import RequestError, TooLongError
from kappaloop.judges.replies import (
    BadReplyError,
    Reading,
    TopLogprobs,
    expected_level,
    read_reply,
    reading_of_calls,
    reply_schema,
)
from kappaloop.prompts.rendering import Messages, answer_tokens, render
from kappaloop.prompts.transcript import Transcript

if TYPE_CHECKING:
    from kappaloop.judges.client import Ledger, ModelClient

_REPLY_ATTEMPTS = 3
_SHORTENINGS = 6
_TOP_LOGPROBS = 20
NO_REASON = "Score-only mode gives no reason."


class Shown(Protocol):
    """The text of one run or of two, as far as fitting it into a window goes."""

    length: int
    shortened_from: int | None


@dataclass(frozen=True)
class Job:
    """One verdict to obtain."""

    judge: Judge
    trace: Trace
    order: Order = "original"
    repeat: int = 0

    @property
    def key(self) -> VerdictKey:
        return VerdictKey(self.judge.fingerprint, self.trace.hash, self.order, self.repeat)

    @property
    def why_not_applicable(self) -> str | None:
        """What the trace lacks for this judge, if anything."""
        settings = self.judge.settings
        if lack := self.judge.rubric.why_not_applicable(self.trace):
            return lack
        if settings.reference and self.trace.reference is None and not settings.procedure:
            return "The judge is reference-guided, and the trace has no reference."
        return None

    @property
    def reverses_levels(self) -> bool:
        return self.order == "swapped"

    def redacted(self) -> Self:
        """The job as the model may see it. Verdicts keep the key of the original."""
        patterns = self.judge.settings.redact
        return self._hidden_by(Redactor(patterns)) if patterns else self

    def transcript(self, max_chars: int) -> Shown:
        return Transcript(self.trace, self.judge.rubric.sees, max_chars=max_chars)

    def prompt(self, transcript: Any, call: int | None = None) -> Messages:
        """The messages for a transcript that this job made."""
        return render(self.judge, self.trace, transcript, self.order, call=call)

    def reply_schema(self) -> dict[str, Any]:
        return reply_schema(self.judge.rubric, self.trace)

    def read(self, reply: str) -> Reading:
        return read_reply(reply, self.judge.rubric, self.trace)

    def answer_tokens(self) -> dict[str, int]:
        return answer_tokens(self.judge)

    async def read_first_tokens(self, ask: Callable[[int | None], Awaitable[TopLogprobs]]) -> Reading:
        """Score-only mode. `ask` puts the question about one call, or with None about the whole."""
        answers = self.answer_tokens()
        if self.judge.rubric.unit == "trace":
            return Reading(score=expected_level(await ask(None), answers), reason=NO_REASON)
        chances = {number: expected_level(await ask(number), answers) for number in range(1, len(self.trace.calls) + 1)}
        return reading_of_calls([CallVerdict(call=n, correct=p > 0.5, probability=p) for n, p in chances.items()])

    def verdict(self, status: Status, **content: Any) -> Verdict:
        return Verdict(
            trace_id=self.trace.id,
            group=self.trace.group,
            judge=self.judge.name,
            model=self.judge.model,
            status=status,
            **self.key._asdict(),
            **content,
        )

    def adopt(self, verdict: Verdict) -> Verdict:
        """Take over the verdict of a trace with the same content."""
        return replace(verdict, trace_id=self.trace.id, group=self.trace.group)

    def _hidden_by(self, redactor: Redactor) -> Self:
        trace, settings = redactor.trace(self.trace), self.judge.settings
        settings = settings.model_copy(update={"procedure": settings.procedure and redactor.text(settings.procedure)})
        return replace(self, trace=trace, judge=self.judge.model_copy(update={"settings": settings}))


async def evaluate(job: Job, client: "ModelClient") -> Verdict:
    """Ask the model. A failure that concerns this trace alone comes back as an error verdict."""
    from kappaloop.judges.client import Ledger

    ledger, sees, shown = Ledger(), job.judge.rubric.sees, job.redacted()
    transcript = shown.transcript(job.judge.settings.max_trace_chars)
    status: Status = "error"
    for _ in range(_SHORTENINGS + 1):
        ask = _read_probabilities if job.judge.settings.score_only else _read_written_verdict
        try:
            status, content = "scored", vars(await ask(shown, transcript, client, ledger))
        except TooLongError as error:
            content = {"reason": str(error)}
            shorter = shown.transcript(transcript.length // 2)
            if shorter.length < transcript.length:
                transcript = shorter
                continue
        except (RequestError, BadReplyError) as error:
            content = {"reason": str(error)}
        break
    notes = [f"{name} was dropped, because the model refuses it" for name in sorted(ledger.dropped)]
    if transcript.shortened_from:
        notes.append(f"shortened from {transcript.shortened_from} to {transcript.length} characters")
    if "tools" in sees and not job.trace.tools:
        notes.append("no tool schemas were recorded, so the judge worked from the conversation")
    return job.verdict(status, notes=tuple(notes), usage=ledger.usage, **content)


def _sampling(judge: Judge) -> dict[str, Any]:
    return judge.settings.model_dump(include={"temperature", "reasoning_effort"}, exclude_none=True)


async def _read_written_verdict(job: Job, transcript: Shown, client: "ModelClient", ledger: "Ledger") -> Reading:
    judge = job.judge
    schema = {"name": "verdict", "strict": True, "schema": job.reply_schema()}
    params = {**_sampling(judge), "response_format": {"type": "json_schema", "json_schema": schema}}
    messages = prompt = job.prompt(transcript)
    max_tokens = judge.settings.max_tokens
    for _ in range(_REPLY_ATTEMPTS):
        reply = await client.complete(messages, {**params, "max_tokens": max_tokens}, ledger)
        if reply.cut_off:
            problem = f"the reply was cut off at the length limit (max_tokens={max_tokens}); raise that setting"
            max_tokens *= 2
            continue
        try:
            return job.read(reply.text)
        except BadReplyError as error:
            problem = str(error)
            # At temperature 0 the same prompt would get the same reply.
            reminder = "\nYour last reply could not be used. Give only the JSON object, exactly as described."
            messages = [prompt[0], {**prompt[1], "content": prompt[1]["content"] + reminder}]
    raise BadReplyError(problem)


async def _read_probabilities(job: Job, transcript: Shown, client: "ModelClient", ledger: "Ledger") -> Reading:
    params = {**_sampling(job.judge), "max_tokens": 1, "logprobs": True, "top_logprobs": _TOP_LOGPROBS}
    if job.judge.is_local:
        params["allowed_answers"] = list(job.answer_tokens())

    async def ask(call: int | None) -> TopLogprobs:
        reply = await client.complete(job.prompt(transcript, call), params, ledger)
        if not reply.top_logprobs:
            raise BadReplyError("the model returned no token probabilities; run without --score-only")
        return reply.top_logprobs

    return await job.read_first_tokens(ask)
