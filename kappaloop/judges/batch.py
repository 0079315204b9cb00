"""Requests and replies as the lines of OpenAI's batch files. A reply from a file is read by the rules of a live one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from kappaloop.core.digest import digest
from kappaloop.core.errors import ModelAccessError, excerpt
from kappaloop.core.judge import Judge
from kappaloop.core.price import Price
from kappaloop.core.verdict import Order, Verdict
from kappaloop.judges.adjusting import adjusted, dropped, next_adjustments
from kappaloop.judges.bundles import Bundle
from kappaloop.judges.client import Asking, Ledger, priced
from kappaloop.judges.completions import outcome_of
from kappaloop.judges.evaluation import evaluate, first_asking
from kappaloop.judges.exchange import Failure, Reply, Request
from kappaloop.judges.failures import NoSecondTryError, RequestError, failure_of
from kappaloop.judges.gateway import litellm
from kappaloop.judges.model_facts import facts_of, name_and_provider, translated
from kappaloop.judges.secrets import Scrubber

_OPENAI_SETTINGS = ("temperature", "max_tokens", "reasoning_effort", "logprobs", "top_logprobs", "response_format")
_QUESTION_ID_LENGTH = 16


class BatchRequest(NamedTuple):
    """One line of a file of requests. `dropped` names the settings that the model is known to refuse."""

    custom_id: str
    body: dict[str, Any]
    dropped: frozenset[str]

    def as_json(self) -> dict[str, Any]:
        return {"custom_id": self.custom_id, "method": "POST", "url": "/v1/chat/completions", "body": self.body}


def question_id(judge: Judge, trace_id: str, order: Order, repeat: int) -> str:
    """The start of a request's id. It stays when the prompt or the run changes, which shows a reply to be stale."""
    return digest([judge.model, "fused" if judge.fused else judge.name, trace_id, order, repeat])[:_QUESTION_ID_LENGTH]


def split_id(custom_id: str) -> tuple[str, str]:
    """The question that a request puts, and a hash of how it puts it."""
    return custom_id[:_QUESTION_ID_LENGTH], custom_id[_QUESTION_ID_LENGTH:]


def requests_of(bundle: Bundle) -> list[BatchRequest]:
    job = bundle.jobs[0]
    model = job.judge.model
    asker = job.redacted()
    question = question_id(job.judge, job.trace.id, job.order, job.repeat)
    requests = []
    for part, transcript in asker.transcripts():
        asking = first_asking(asker, part, transcript, facts_of(model))
        params, left_out = _as_the_model_takes(model, asking)
        body = {"model": name_and_provider(model)[0], "messages": asking.messages, **params}
        # Not the body, whose parameters may differ with the version of LiteLLM.
        judge = job.judge.fused_judges[0] if job.judge.fused else job.judge
        wording = digest([judge.fingerprint, job.key.trace_hash, job.order, job.repeat, asking.messages])[:24]
        requests.append(BatchRequest(question + wording, body, left_out))
    return requests


def why_failed(line: Mapping[str, Any]) -> str | None:
    """Why a line of a file of replies holds no completion, if it does not."""
    response = line["response"] if isinstance(line.get("response"), dict) else {}
    body = response["body"] if isinstance(response.get("body"), dict) else {}
    status = response.get("status_code")
    if not (error := line.get("error") or body.get("error")) and status == 200 and body.get("choices"):
        return None
    while isinstance(error, dict) and (inner := error.get("message") or error.get("error")):
        error = inner
    said = excerpt(Scrubber()(str(error or "no completion")), 200)
    return f"status {status}: {said}" if status else said


def other_model_in(line: Mapping[str, Any], request: BatchRequest) -> str | None:
    """The model that a line's completion names, unless that is the one that was asked, or a snapshot of it."""
    named = None if why_failed(line) else line["response"]["body"].get("model")
    asked = request.body["model"].rpartition("/")[2]
    return named if named and isinstance(named, str) and asked.lower() not in named.lower() else None


def verdicts_from(
    bundle: Bundle, requests: Sequence[BatchRequest], lines: Sequence[Mapping[str, Any]], price: Price | None
) -> list[Verdict]:
    """The verdicts that these lines give, one for each of the bundle's requests."""
    evaluation = evaluate(bundle, _Recording(bundle.jobs[0].judge.model, requests, lines, price))
    try:
        evaluation.send(None)  # It never waits, so it needs no event loop, and may be called from inside one.
    except StopIteration as finished:
        return list(finished.value)
    raise AssertionError("A recorded reply was waited for.")


class _Recording:
    """Answers each request once, from its line."""

    def __init__(
        self, model: str, requests: Sequence[BatchRequest], lines: Sequence[Mapping[str, Any]], price: Price | None
    ) -> None:
        self.facts = facts_of(model)
        self.enough_tokens = 0
        self._unasked = {
            digest(each.body["messages"]): (each, _outcome_in(line, each))
            for each, line in zip(requests, lines, strict=True)
        }
        usages = [outcome.usage for _, outcome in self._unasked.values() if outcome.usage]
        # Every part was paid for, even if the first one fails and the others are never read.
        self._uncounted = [priced(replace(usage, cost=None), self.facts, price, "batch") for usage in usages]

    async def ask(self, asking: Asking, ledger: Ledger) -> Reply:
        while self._uncounted:
            ledger.usage += self._uncounted.pop()
        if (found := self._unasked.pop(digest(asking.messages), None)) is None:
            raise NoSecondTryError("the reply in the file could not be used")
        request, outcome = found
        ledger.tier = "batch"
        ledger.dropped |= request.dropped
        if isinstance(outcome, Failure):
            advice = "; lower --max-trace-chars" if outcome.kind == "too_long" else ""
            raise RequestError(outcome.said + advice)
        return outcome


def _outcome_in(line: Mapping[str, Any], request: BatchRequest) -> Reply | Failure:
    if problem := why_failed(line):
        return Failure("refused", f"the request failed ({problem})")
    try:
        response = litellm.types.utils.ModelResponse(**line["response"]["body"])
        return outcome_of(response, Request(request.body["messages"], {}, 0), Scrubber().in_reply)
    except (AttributeError, KeyError, TypeError, ValueError):
        return Failure("refused", "the reply in the file is no chat completion")


def _as_the_model_takes(model: str, asking: Asking) -> tuple[dict[str, Any], frozenset[str]]:
    """A file allows no second try, so what LiteLLM knows that the model refuses is changed beforehand."""
    params = {name: value for name, value in asking.params.items() if name in _OPENAI_SETTINGS}
    facts = facts_of(model)
    adjustments = {"max_tokens"} if facts.reasons and facts.provider in ("openai", "azure") else set()
    while facts.is_listed:
        sent = adjusted(params, adjustments, asking.without_logprobs)
        try:
            translated(model, **sent)
        except Exception as error:  # LiteLLM has no one class for its refusals.
            failure = failure_of(error, Scrubber())
            if not (more := next_adjustments(failure.about, sent, as_measured=asking.as_measured)):
                raise ModelAccessError(
                    f"{model} refuses a setting ({failure.said}). Correct it, or remove it."
                ) from None
            adjustments |= more
        else:
            break
    return adjusted(params, adjustments, asking.without_logprobs), frozenset(dropped(adjustments))
