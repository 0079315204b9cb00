"""What a model's tokens cost. Verdicts keep their tokens, so any price can be applied later."""

from pydantic import Field

from kappaloop.core.rubric import Frozen
from kappaloop.core.verdict import Usage

MILLION = 1_000_000


class Price(Frozen):
    """A model's prices, in dollars per million tokens."""

    input: float = Field(ge=0)
    """The price of input."""
    output: float = Field(ge=0)
    """The price of output, thinking included."""
    cached: float | None = Field(default=None, ge=0)
    """The price of input that is read from the prompt cache. Default: that of other input."""
    cache_written: float | None = Field(default=None, ge=0)
    """The price of input that is written to the prompt cache. Default: that of other input."""

    def cost(self, usage: Usage) -> float | None:
        """What this usage costs in dollars, or None where the provider gave no counts."""
        if usage.input_tokens is None or usage.output_tokens is None:
            return None
        cache = [(usage.cached_tokens, self.cached), (usage.cache_written_tokens, self.cache_written)]
        at_own_rate = [(tokens, rate) for tokens, rate in cache if tokens and rate is not None]
        plain = max(0, usage.input_tokens - sum(tokens for tokens, _ in at_own_rate))
        parts = [(plain, self.input), (usage.output_tokens, self.output), *at_own_rate]
        return sum(tokens * rate for tokens, rate in parts) / MILLION

    def ceiling(self, input_tokens: int, output_tokens: int) -> float:
        """The most that so many tokens can cost."""
        dearest_input = max(self.input, self.cached or 0, self.cache_written or 0)
        return (input_tokens * dearest_input + output_tokens * self.output) / MILLION
