"""From one prompt to its verdicts: asking again after a bad reply, and shortening after an overflow."""

from dataclasses import replace
from typing import Any

from kappaloop.core.verdict import Status, Verdict
from kappaloop.core.verdict_notes import dropped_setting_note, shortened_note
from kappaloop.judges.budget import OverBudgetError
from kappaloop.judges.bundles import Bundle
from kappaloop.judges.client import Ledger, ModelClient
from kappaloop.judges.failures import RequestError, TooLongError
from kappaloop.judges.job import Job, Shown
from kappaloop.judges.replies import BadReplyError, ParsedReply, TopLogprobs, certain_answer
from kappaloop.prompts.rendering import Messages

REPLY_ATTEMPTS = 3
_SHORTENINGS = 6
_TOP_LOGPROBS = 20


async def evaluate(bundle: Bundle, client: ModelClient) -> list[Verdict]:
    """Ask the model. A failure that concerns this trace alone comes back as error verdicts."""
    return await _Evaluation(bundle, client).verdicts()


class _Evaluation:
    def __init__(self, bundle: Bundle, client: ModelClient) -> None:
        self._bundle = bundle
        self._client = client
        self._ledger = Ledger()
        self._asker = bundle.jobs[0].redacted()
        siblings = bundle.jobs[1:]
        self._shown = [self._asker, *(replace(self._asker, judge=job.judge) for job in siblings)]
        self._settings = self._asker.judge.settings
        self._sampling = self._settings.model_dump(include={"temperature", "reasoning_effort"}, exclude_none=True)
        self._transcript: Shown = self._asker.transcript(self._settings.max_trace_chars)
        self._readings: dict[int, tuple[ParsedReply, Shown]] = {}
        self._problems: dict[int, str] = {}

    async def verdicts(self) -> list[Verdict]:
        try:
            await self._ask_until_it_fits()
        except (RequestError, BadReplyError, OverBudgetError) as error:
            if isinstance(error, OverBudgetError) and not self._ledger.usage.model_calls:
                raise
            self._problems = dict.fromkeys(range(len(self._shown)), str(error))
        verdicts = []
        shares = self._ledger.usage.shares(len(self._shown))
        for index, job in enumerate(self._bundle.jobs):
            reading, transcript = self._readings.get(index, (None, self._transcript))
            status: Status = "scored" if reading else "error"
            content = vars(reading) if reading else {"reason": self._problems[index]}
            verdicts.append(job.verdict(status, notes=self._notes(job, transcript), usage=shares[index], **content))
        return verdicts

    async def _ask_until_it_fits(self) -> None:
        ask = self._read_probabilities if self._settings.score_only else self._read_written_verdicts
        for remaining in range(_SHORTENINGS, -1, -1):
            try:
                return await ask()
            except TooLongError:
                shorter = self._asker.transcript(self._transcript.length // 2)
                if not remaining or shorter.length >= self._transcript.length:
                    raise
                self._transcript = shorter

    async def _read_written_verdicts(self) -> None:
        schema = {"name": "verdict", "strict": True, "schema": self._asker.reply_schema()}
        params = {**self._sampling, "response_format": {"type": "json_schema", "json_schema": schema}}
        messages = prompt = self._asker.prompt(self._transcript)
        max_tokens = self._settings.max_tokens
        for _ in range(REPLY_ATTEMPTS):
            reply = await self._client.complete(
                messages, {**params, "max_tokens": max_tokens}, self._ledger, shares_trace=self._bundle.shares_trace
            )
            if reply.cut_off:
                problem = f"the reply was cut off at the length limit (max_tokens={max_tokens}); raise that setting"
                self._problems = dict.fromkeys(range(len(self._shown)), problem)
                max_tokens = 2 * max_tokens
                continue
            self._read(reply.text)
            if len(self._readings) == len(self._shown):
                return
            messages = _reminded(prompt, "the JSON object")

    def _read(self, text: str) -> None:
        """Read a reply, and keep each judge's first usable answer."""
        for index, job in enumerate(self._shown):
            try:
                self._readings.setdefault(index, (job.read(text), self._transcript))
            except BadReplyError as error:
                self._problems[index] = str(error)

    async def _read_probabilities(self) -> None:
        self._readings[0] = await self._asker.read_first_tokens(self._first_token), self._transcript

    async def _first_token(self, call: int | None) -> TopLogprobs:
        """Ask for a one-token answer, and return the probabilities of that token.

        Where the model gives no probabilities, its written answer is taken as certain.
        """
        params: dict[str, Any] = {**self._sampling, "max_tokens": 1, "logprobs": True, "top_logprobs": _TOP_LOGPROBS}
        answers = self._asker.answer_tokens()
        room = {"max_tokens": self._settings.max_tokens}
        if self._asker.judge.is_local:
            params["allowed_answers"] = list(answers)
        messages = prompt = self._asker.prompt(self._transcript, call)
        for _ in range(REPLY_ATTEMPTS):
            reply = await self._client.complete(
                messages, params, self._ledger, without_logprobs=room, shares_trace=self._bundle.shares_trace
            )
            if reply.top_logprobs:
                return reply.top_logprobs
            try:
                written = certain_answer(reply.text, answers)
            except BadReplyError as error:
                problem = str(error)
                messages = _reminded(prompt, "the answer")
                params = params | room
            else:
                self._ledger.dropped.add("logprobs")
                return written
        raise BadReplyError(problem)

    def _notes(self, job: Job, transcript: Shown) -> tuple[str, ...]:
        notes = [dropped_setting_note(name) for name in sorted(self._ledger.dropped)]
        if transcript.shortened_from:
            notes.append(shortened_note(transcript.shortened_from, transcript.length))
        if "tools" in job.judge.rubric.sees and not job.trace.tools:
            notes.append("no tool schemas were recorded, so the judge worked from the conversation")
        if "plan" in job.judge.rubric.sees and (plan := job.trace.plan) and plan.quoted_by:
            notes.append(f"no rule found the plan, so {plan.quoted_by} quoted it from the agent's own words")
        return tuple(notes)


def _reminded(prompt: Messages, wanted: str) -> Messages:
    """The prompt, with a reminder of what the reply must be.

    At temperature 0 the same prompt would get the same reply.
    """
    reminder = f"\nYour last reply could not be used. Give only {wanted}, exactly as described."
    return [prompt[0], {**prompt[1], "content": prompt[1]["content"] + reminder}]
