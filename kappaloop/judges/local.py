"""`local/<Hugging Face id or folder>`: a LiteLLM provider that runs the model in this process."""

import asyncio
import json
import math
import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

from kappaloop.core.errors import ModelAccessError
from kappaloop.core.judge import LOCAL_PREFIX
from kappaloop.judges.gateway import litellm

_MODEL_FILES = re.compile(
    r"(generation_config|special_tokens_map|tokenizer|chat_template|model)[^/]*\.(json|jinja|model|safetensors)"
)
_LAST_FILES = ("model.safetensors", "model.safetensors.index.json")
_LONGEST_STRING = 600
_LONGEST_LIST = 12
_TOKENS_SEARCHED = 1000
# On a CPU, mistralrs never evicts a request from its prefix cache. Only loading the model again frees them.
TOKENS_BETWEEN_LOADS = 25_000
# One request at a time, in order: a CPU gains nothing from more, and the prefix cache stays warm.
_WORKER = ThreadPoolExecutor(max_workers=1, thread_name_prefix="kappaloop-local")


class _LocalProvider(litellm.CustomLLM):  # type: ignore[misc,name-defined]
    async def acompletion(self, *, model: str, messages: list[Any], optional_params: dict[str, Any], **_: Any) -> Any:
        return await asyncio.wrap_future(_WORKER.submit(_complete, model, messages, optional_params))


def prepare(model: str) -> None:
    """Make `model` callable through LiteLLM, downloading and loading it if need be."""
    _register()
    _model(model.removeprefix(LOCAL_PREFIX))


@cache
def _register() -> None:
    litellm.custom_provider_map.append({"provider": "local", "custom_handler": _LocalProvider()})
    litellm.utils.custom_llm_setup()  # type: ignore[no-untyped-call]


class _Model:
    def __init__(self, load: Callable[[], Any]) -> None:
        self._load = load
        self._runner = load()
        self._tokens_held = 0

    def answer(self, request: Any) -> Any:
        if self._tokens_held > TOKENS_BETWEEN_LOADS:
            self._runner = None  # First, so that two copies are never in memory.
            self._runner = self._load()
            self._tokens_held = 0
        response = self._runner.send_chat_completion_request(request)
        self._tokens_held += response.usage.total_tokens
        return response


@cache
def _model(name: str) -> _Model:
    os.environ.setdefault("RUST_LOG", "off")  # mistralrs logs to standard output, where --json goes.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        import mistralrs
    except ImportError:
        raise ModelAccessError(
            "Local models need the `local` extra. In a clone of kappaloop, run: pip install '.[local]'"
        ) from None
    try:
        folder = Path(name).expanduser()
        if not folder.is_dir():
            folder = _download(name)
        if not (folder / "config.json").is_file():
            raise FileNotFoundError(f"{folder} has no config.json")
        which = mistralrs.Which.Plain(model_id=str(folder), dtype=mistralrs.ModelDType.F32)
        return _Model(lambda: mistralrs.Runner(which=which, token_source="none"))  # type: ignore[arg-type]
    except (OSError, ValueError) as error:
        raise ModelAccessError(
            f"Cannot load {LOCAL_PREFIX}{name}: {str(error).strip().splitlines()[0]}. "
            "Give the Hugging Face id of a chat model with safetensors weights, or a folder that holds one."
        ) from None


def _download(name: str) -> Path:
    """The model's folder in the Hugging Face cache. Files come one by one, as some mirrors list no trees."""
    from huggingface_hub import hf_hub_download, model_info

    folder = Path(hf_hub_download(name, "config.json")).parent
    if not any((folder / last).exists() for last in _LAST_FILES):
        listed = [file.rfilename for file in model_info(name).siblings or []]
        # The file that marks a whole model comes last, so that a cut-off download resumes.
        for file in sorted(filter(_MODEL_FILES.fullmatch, listed), key=lambda file: file in _LAST_FILES):
            hf_hub_download(name, file)
    return folder


def _complete(name: str, messages: list[Any], params: dict[str, Any]) -> Any:
    from mistralrs import ChatCompletionRequest

    grammar: dict[str, Any] = {}
    if "response_format" in params:
        schema = _bounded(params["response_format"]["json_schema"]["schema"])
        schema["x-guidance"] = {"whitespace_flexible": False}
        grammar = {"grammar_type": "json_schema", "grammar": json.dumps(schema)}
    answers = params.get("allowed_answers")
    request = ChatCompletionRequest(
        model="default",
        messages=[{"role": message["role"], "content": message["content"]} for message in messages],
        max_tokens=params.get("max_tokens"),
        temperature=params.get("temperature"),
        logprobs=bool(answers),
        top_logprobs=_TOKENS_SEARCHED if answers else None,
        **grammar,
    )
    try:
        response = _model(name).answer(request)
    except ValueError as error:
        too_long = "sequence length" in str(error)
        kind = litellm.exceptions.ContextWindowExceededError if too_long else litellm.exceptions.BadRequestError
        raise kind(message=str(error), model=name, llm_provider="local") from None
    choice = response.choices[0]
    usage = response.usage
    return litellm.types.utils.ModelResponse(
        model=name,
        choices=[
            {
                "message": {"role": "assistant", "content": choice.message.content},
                "finish_reason": choice.finish_reason,
                "logprobs": answers and {"content": [_among(answers, entry) for entry in choice.logprobs.content]},
            }
        ],
        usage={"prompt_tokens": usage.prompt_tokens, "completion_tokens": usage.completion_tokens},
    )


def _among(answers: list[str], entry: Any) -> dict[str, Any]:
    """A token's probabilities, given that it is one of `answers`.

    A small model would otherwise put most of its probability on starting a sentence.
    """
    options = [top for top in entry.top_logprobs if (top.bytes or "").strip().lower() in answers]
    mass = sum(math.exp(top.logprob) for top in options)
    top_logprobs = [{"token": top.bytes, "logprob": top.logprob - math.log(mass)} for top in options if mass]
    return {"token": entry.token, "logprob": entry.logprob, "top_logprobs": top_logprobs}


def _bounded(schema: dict[str, Any]) -> dict[str, Any]:
    """Cap strings and lists, or a small model repeats itself until its tokens run out."""
    if schema["type"] == "object":
        return {**schema, "properties": {key: _bounded(value) for key, value in schema["properties"].items()}}
    if schema["type"] == "array":
        return {"maxItems": _LONGEST_LIST, **schema, "items": _bounded(schema["items"])}
    if schema["type"] == "integer" and "enum" not in schema:
        return {**schema, "minimum": 1, "maximum": 9999}
    return {**schema, "maxLength": _LONGEST_STRING} if schema["type"] == "string" else schema
