"""The tokens that a bundle will take, reckoned without a model."""

import json

from kappaloop.core.verdict import Usage
from kappaloop.judges.bundles import Bundle
from kappaloop.judges.unit_replies import replies_of


def forecast(bundle: Bundle) -> Usage:
    """Estimate the calls and tokens that a bundle will take, if every first reply is usable and nothing is cached.

    The estimate has no cost, since that needs a price.
    """
    from kappaloop.judges.model_facts import count_tokens

    asker = bundle.jobs[0].redacted()
    settings = asker.judge.settings
    prompts = [asker.prompt(transcript, part) for part, transcript in asker.transcripts()]
    texts = ["\n".join(message["content"] for message in prompt) for prompt in prompts]
    written = sum(replies_of(each.rubric).usual_tokens(asker.trace, len(prompts)) for each in asker.asked_together)
    return Usage(
        model_calls=len(prompts),
        input_tokens=sum(
            map(count_tokens, texts if settings.score_only else [*texts, json.dumps(asker.reply_schema())])
        ),
        output_tokens=len(prompts) if settings.score_only else written,
        cost=None,
    )
