"""The one import of LiteLLM, set up to contact nothing but the model that it is asked for."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# LiteLLM reads these as it loads: no price-map download, no other fetch of its own, no .env file.
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
os.environ.setdefault("LITELLM_OFFLINE_MODE", "true")
os.environ.setdefault("LITELLM_MODE", "PRODUCTION")

import litellm

litellm.suppress_debug_info = True
# LiteLLM leaves these behind when a call is cancelled, as at Ctrl-C.
warnings.filterwarnings("ignore", r"coroutine '\w+\.acompletion\w*' was never awaited", RuntimeWarning)

__all__ = ["litellm", "no_unread_logs"]

# This switch is not public. In a release without it, calls only take more CPU.
_skips_logs: ContextVar[bool] = getattr(litellm.utils, "is_internal_call", ContextVar("skips_logs"))
_READERS_OF_LOGS = (
    "callbacks",
    "success_callback",
    "failure_callback",
    "_async_success_callback",
    "_async_failure_callback",
    "max_budget",
)


@contextmanager
def no_unread_logs() -> Iterator[None]:
    """Spare LiteLLM building a record of each call in the block, unless the host program has set up a use for it."""
    token = _skips_logs.set(not any(getattr(litellm, name, True) for name in _READERS_OF_LOGS))
    try:
        yield
    finally:
        _skips_logs.reset(token)
