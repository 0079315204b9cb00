"""Sparing each call a trip to another thread and back."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

_Result = TypeVar("_Result")
# For these, setting a call up never waits. Others may fetch a token or a model's details, or make the whole call.
_ONLY_COMPUTE = ("openai/", "hosted_vllm/")


class RequestExecutor(ThreadPoolExecutor):
    """An event loop's default executor that sets LiteLLM's calls up on the loop's own thread, where that cannot block.

    LiteLLM hands that step to a thread. Threads cannot compute at once, so they only spend time on taking turns.
    Any other work, and any that is not recognised, goes to a thread as usual.
    """

    def submit(self, work: Callable[..., _Result], /, *args: Any, **kwargs: Any) -> Future[_Result]:
        if not _only_computes(work):
            return super().submit(work, *args, **kwargs)
        future = Future[_Result]()
        try:
            future.set_result(work(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


def _only_computes(work: object) -> bool:
    """LiteLLM's step is `partial(context.run, partial(completion, **arguments))`."""
    if not (isinstance(work, partial) and work.args and isinstance(step := work.args[0], partial)):
        return False
    return step.keywords.get("acompletion") is True and str(step.keywords.get("model")).startswith(_ONLY_COMPUTE)
