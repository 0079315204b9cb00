"""The one import of LiteLLM, set up to contact nothing but the model that it is asked for."""

import os
import warnings

# LiteLLM reads these as it loads: no price-map download, no other fetch of its own, no .env file.
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
os.environ.setdefault("LITELLM_OFFLINE_MODE", "true")
os.environ.setdefault("LITELLM_MODE", "PRODUCTION")

import litellm

litellm.suppress_debug_info = True
# LiteLLM leaves these behind when a call is cancelled, as at Ctrl-C.
warnings.filterwarnings("ignore", r"coroutine '\w+\.acompletion\w*' was never awaited", RuntimeWarning)

__all__ = ["litellm"]
