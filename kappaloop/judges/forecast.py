"""The tokens that a bundle will take, reckoned without a model."""

import json

from kappaloop.core.verdict import Usage
from kappaloop.judges.bundles import Bundle
from kappaloop.judges.job import Job

# The lengths that the prompts ask for: a few sentences on a trace, or one on each call.
_TOKENS_PER_REASON = 120
_TOKENS_PER_CALL = 45


def forecast(bundle: Bundle) -> Usage:
    """Estimate the calls and tokens that a bundle will take, if every first reply is usable and nothing is cached.

    The estimate has no cost, since that needs a price.
    """
    from kappaloop.judges.model_facts import count_tokens

    asker = bundle.jobs[0].redacted()
    settings = asker.judge.settings
    prompts = [asker.prompt(transcript, part) for part, transcript in asker.transcripts()]
    texts = ["\n".join(message["content"] for message in prompt) for prompt in prompts]
    return Usage(
        model_calls=len(prompts),
        input_tokens=sum(
            map(count_tokens, texts if settings.score_only else [*texts, json.dumps(asker.reply_schema())])
        ),
        output_tokens=len(prompts) if settings.score_only else _written_tokens(asker),
        cost=None,
    )


def _written_tokens(job: Job) -> int:
    per_call = _TOKENS_PER_CALL * len(job.trace.calls)
    return sum(per_call if judge.rubric.unit == "call" else _TOKENS_PER_REASON for judge in job.asked_together)
