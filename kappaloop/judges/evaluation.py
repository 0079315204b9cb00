"""From one prompt to its verdicts: asking again after a bad reply, and shortening after an overflow."""

from dataclasses import replace
from typing import Any

from kappaloop.core.verdict import Status, Verdict
from kappaloop.core.verdict_notes import dropped_setting_note, shortened_note
from kappaloop.judges.budget import OverBudgetError
from kappaloop.judges.bundles import Bundle
from kappaloop.judges.client import Asking, Client, Ledger
from kappaloop.judges.exchange import ModelFacts, Reply
from kappaloop.judges.failures import NoSecondTryError, RequestError, TooLongError
from kappaloop.judges.job import Job, Shown
from kappaloop.judges.parameters import parameters_of
from kappaloop.judges.replies import BadReplyError, ParsedReply, TopLogprobs, certain_answer
from kappaloop.judges.unit_replies import Part, replies_of
from kappaloop.prompts.rendering import Messages

REPLY_ATTEMPTS = 3
_SHORTENINGS = 6
_TOP_LOGPROBS = 20


async def evaluate(bundle: Bundle, client: Client) -> list[Verdict]:
    """Ask the model. A failure that concerns this trace alone comes back as error verdicts."""
    return await _Evaluation(bundle, client).verdicts()


def first_asking(job: Job, part: Part, transcript: Shown, facts: ModelFacts) -> Asking:
    """The first request about a part of a redacted job."""
    judge = job.judge
    messages = job.prompt(transcript, part)
    params = parameters_of(judge, facts, messages)
    as_measured = judge.prompt_format == 1
    if judge.settings.score_only:
        one_token: dict[str, Any] = {"max_tokens": 1, "logprobs": True, "top_logprobs": _TOP_LOGPROBS}
        one_token |= {"allowed_answers": list(job.answer_tokens())} if judge.is_local else {}
        return Asking(messages, params | one_token, {"max_tokens": params["max_tokens"]}, as_measured)
    if "max_tokens" in judge.model_defaults:
        room = max(replies_of(each.rubric).most_tokens(job.trace, part) for each in job.asked_together)
        params["max_tokens"] = max(params["max_tokens"], min(room, facts.most_output_tokens or room))
    schema = {"name": "verdict", "strict": True, "schema": job.reply_schema()}
    return Asking(
        messages, params | {"response_format": {"type": "json_schema", "json_schema": schema}}, {}, as_measured
    )


class _Evaluation:
    def __init__(self, bundle: Bundle, client: Client) -> None:
        self._bundle = bundle
        self._client = client
        self._ledger = Ledger()
        self._asker = bundle.jobs[0].redacted()
        siblings = bundle.jobs[1:]
        self._shown = [self._asker, *(replace(self._asker, judge=job.judge) for job in siblings)]
        self._settings = self._asker.judge.settings
        self._readings: dict[int, tuple[ParsedReply, Shown]] = {}
        self._readings_of_parts: list[ParsedReply] = []
        self._problems: dict[int, str] = {}
        self._transcript: Shown

    async def verdicts(self) -> list[Verdict]:
        try:
            await self._ask()
        except NoSecondTryError as error:
            self._problems = {index: self._problems.get(index, str(error)) for index in range(len(self._shown))}
        except (RequestError, BadReplyError, OverBudgetError) as error:
            if isinstance(error, OverBudgetError) and not self._ledger.usage.model_calls:
                raise
            self._fail_all(str(error))
        verdicts = []
        shares = self._ledger.usage.shares(len(self._shown))
        for index, job in enumerate(self._bundle.jobs):
            reading, transcript = self._readings.get(index, (None, self._transcript))
            status: Status = "scored" if reading else "error"
            content = vars(reading) if reading else {"reason": self._problems[index]}
            notes = self._notes(job, transcript)
            verdicts.append(job.verdict(status, notes=notes, usage=shares[index], tier=self._ledger.tier, **content))
        return verdicts

    async def _ask(self) -> None:
        # Score-only mode shows one transcript, and ends it at each call in turn.
        parts = [part for part in self._asker.parts() if isinstance(part, range)]
        limit = self._settings.max_trace_chars
        if not parts:
            return await self._ask_until_it_fits(None, limit)
        for part in parts:
            await self._ask_until_it_fits(part, limit)
        self._readings[0] = self._asker.replies.joined(self._readings_of_parts), self._transcript

    async def _ask_until_it_fits(self, part: range | None, max_chars: int, shortenings: int = _SHORTENINGS) -> None:
        self._transcript = self._asker.transcript_of(part, max_chars)
        try:
            await (self._read_probabilities() if self._settings.score_only else self._read_written_verdicts(part))
        except TooLongError as error:
            half = self._transcript.length // 2
            narrowed = self._asker.replies.narrowed(self._asker.trace, part, half)
            if not shortenings or self._asker.transcript_of(narrowed[0], half).length >= self._transcript.length:
                raise
            self._fail_all(str(error))
            for each in narrowed:
                await self._ask_until_it_fits(each, half, shortenings - 1)
            return
        if part is not None:
            if not self._readings:  # A run passes only if all its parts do, so the others are of no use.
                raise BadReplyError(self._problems[0])
            self._readings_of_parts.append(self._readings.pop(0)[0])

    async def _read_written_verdicts(self, part: range | None) -> None:
        first = self._first_asking(part)
        messages = first.messages
        max_tokens = usual_tokens = first.params["max_tokens"]
        if not first.as_measured:
            max_tokens = max(max_tokens, self._client.enough_tokens)
        for _ in range(REPLY_ATTEMPTS):
            reply = await self._reply(
                first._replace(messages=messages, params={**first.params, "max_tokens": max_tokens})
            )
            if reply.cut_off:
                self._fail_all(
                    f"the reply was cut off at the length limit (max_tokens={max_tokens}); raise that setting"
                )
                max_tokens = min(
                    2 * max_tokens, max(max_tokens, self._client.facts.most_output_tokens or 2 * max_tokens)
                )
                continue
            if max_tokens > usual_tokens:
                self._client.enough_tokens = max(self._client.enough_tokens, max_tokens)
            if reply.is_only_reasoning:
                self._fail_all("the reply held only reasoning, and no answer")
            else:
                self._read(reply.text, part)
            if len(self._readings) == len(self._shown):
                return
            messages = _reminded(first.messages, "the JSON object")

    def _read(self, text: str, part: range | None) -> None:
        """Read a reply, and keep each judge's first usable answer."""
        for index, job in enumerate(self._shown):
            try:
                self._readings.setdefault(index, (job.read(text, part), self._transcript))
            except BadReplyError as error:
                self._problems[index] = str(error)

    async def _read_probabilities(self) -> None:
        self._readings[0] = await self._asker.read_first_tokens(self._first_token), self._transcript

    async def _first_token(self, call: int | None) -> TopLogprobs:
        """Ask for a one-token answer, and return the probabilities of that token.

        Where the model gives no probabilities, or opens with its thinking, its written answer is taken as certain.
        """
        asking = first = self._first_asking(call)
        for _ in range(REPLY_ATTEMPTS):
            reply = await self._reply(asking)
            if reply.top_logprobs and not (reply.text.lstrip().startswith("<") or reply.is_only_reasoning):
                return reply.top_logprobs
            try:
                written = certain_answer(reply.text, self._asker.answer_tokens())
            except BadReplyError as error:
                self._fail_all(str(error))
                params = {**first.params, **first.without_logprobs}
                asking = first._replace(messages=_reminded(first.messages, "the answer"), params=params)
            else:
                self._ledger.dropped.add("logprobs")
                return written
        raise BadReplyError(self._problems[0])

    def _first_asking(self, part: Part) -> Asking:
        asking = first_asking(self._asker, part, self._transcript, self._client.facts)
        return asking._replace(shares_trace=self._bundle.shares_trace and not isinstance(part, range))

    async def _reply(self, asking: Asking) -> Reply:
        reply = await self._client.ask(asking, self._ledger)
        if reply.declined:  # Asking again would get the same, at the same price.
            raise BadReplyError(reply.declined)
        return reply

    def _fail_all(self, problem: str) -> None:
        """Note why no job has a verdict so far. A later try may still give one."""
        self._problems = dict.fromkeys(range(len(self._shown)), problem)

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
