"""Each provider's own reply format, and a sweep that reaches it on loopback with a dummy key."""

import json
from dataclasses import dataclass, field

from tests.support.model_server import Response, says

KEY = "a-dummy-key-1234"
VERDICT = json.dumps({"reason": "See step 1.", "steps": [1], "score": 4})


def gemini_says(text=VERDICT):
    candidate = {"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110}
    return Response({"candidates": [candidate], "usageMetadata": usage})


def gemini_refuses(code, status, message, *details):
    return Response({"error": {"code": code, "message": message, "status": status, "details": details}}, code)


def bedrock_says(text=VERDICT, stop="end_turn"):
    usage = {"inputTokens": 100, "outputTokens": 10, "totalTokens": 110}
    message = {"role": "assistant", "content": [{"text": text}]}
    return Response({"output": {"message": message}, "stopReason": stop, "usage": usage})


def bedrock_refuses(status, message):
    return Response({"message": message}, status)


def ollama_says(text=VERDICT, tokens_read=100):
    message = {"role": "assistant", "content": text}
    counts = {"prompt_eval_count": tokens_read, "eval_count": 10}
    return Response({"message": message, "done": True, "done_reason": "stop", **counts})


@dataclass(frozen=True)
class Provider:
    """`base` follows the server's host in the address, and `keys` are the variables that hold the dummy key."""

    model: str
    base: str
    keys: tuple
    reply: Response = field(default_factory=lambda: says(VERDICT))


PROVIDERS = {
    "openai": Provider("openai/gpt-5.2", "/v1", ("OPENAI_API_KEY",)),
    "azure": Provider("azure/judge-prod", "", ("AZURE_API_KEY",)),
    "anthropic": Provider("anthropic/claude-haiku-4-5", "", ("ANTHROPIC_API_KEY",)),
    "gemini": Provider("gemini/gemini-3.6-flash", "/v1beta", ("GEMINI_API_KEY",), gemini_says()),
    "bedrock": Provider(
        "bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0",
        "",
        ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
        bedrock_says(),
    ),
    "openrouter": Provider("openrouter/openai/gpt-5.2", "/api/v1", ("OPENROUTER_API_KEY",)),
    "ollama": Provider("ollama_chat/qwen3:30b", "", (), ollama_says()),
    "vllm": Provider("hosted_vllm/Qwen/Qwen3-30B-A3B", "/v1", ("HOSTED_VLLM_API_KEY",)),
}
