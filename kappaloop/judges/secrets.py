"""Removing secrets from text that a provider wrote. Some echo the key, or the address, in their errors."""

import os
import re
from collections.abc import Mapping

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)
_IN_URLS = re.compile(r"(?<=://)[^/\s]+(?=@)|(?:(?<=key=)|(?<=token=)|(?<=secret=)|(?<=sig=))[^&\s'\"]+", re.IGNORECASE)
_SHORTEST_SECRET = 8
# A stand-in such as "anything" is a word that a reason may well hold, and guards nothing.
_PLAIN_WORDS = re.compile(r"[A-Za-z][a-z]{0,14}([ _-][a-z]{1,14})?")


class Scrubber:
    """Knows the secrets in the environment, and `others`, each with the name to show in its place."""

    def __init__(self, others: Mapping[str, str] | None = None) -> None:
        self._secrets = {
            value.strip(): name
            for name, value in os.environ.items()
            if len(value.strip()) >= _SHORTEST_SECRET and _SECRET_NAME.search(name)
        } | dict(others or {})
        self._in_replies = {value: name for value, name in self._secrets.items() if not _PLAIN_WORDS.fullmatch(value)}

    def __call__(self, text: str) -> str:
        return _IN_URLS.sub("[hidden]", _replaced(text, self._secrets))

    def in_reply(self, text: str) -> str:
        """Remove only known secrets. In a model's reply, hiding all that looks like a key could break the JSON."""
        return _replaced(text, self._in_replies)


def _replaced(text: str, secrets: Mapping[str, str]) -> str:
    for value, name in secrets.items():
        text = text.replace(value, f"[{name}]")
    return text
