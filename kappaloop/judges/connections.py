"""How a model is reached, and with which key. None of this is part of a judge."""

import os
import re
from urllib.parse import parse_qsl, urlsplit

from pydantic import Field, field_validator

from kappaloop.core.errors import InputError, ModelAccessError
from kappaloop.core.rubric import Frozen, Text

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SECRET_HEADER = re.compile(r"key|token|auth|secret|cookie", re.IGNORECASE)


class Connection(Frozen):
    """How one model is reached."""

    api_base: Text | None = None
    """The address of its server. Default: `--api-base`, or else the provider's own."""
    api_key_env: Text | None = None
    """The name of the environment variable that holds its key. An `openai/` model with an `api_base` here gets no
    other key. Default: the provider's usual variable."""
    api_version: Text | None = None
    """The version of the API, as Azure asks for."""
    headers: dict[Text, Text] = Field(default_factory=dict)
    """Headers to send with each request. ${NAME} stands for an environment variable, and a secret must come from
    one."""

    @field_validator("api_version", mode="before")
    @classmethod
    def _restore_date(cls, version: object) -> object:
        return version and str(version)  # YAML reads 2025-04-01 as a date.

    @field_validator("api_key_env")
    @classmethod
    def _check_name(cls, name: str | None) -> str | None:
        if name and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            # Not a ValueError, whose message would quote what may be the key itself.
            raise InputError("`api_key_env` takes the name of a variable, such as MY_KEY, and not the key.")
        return name

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if _SECRET_HEADER.search(name) and not _VARIABLE.search(value):
                raise ValueError(f"the header {name} looks secret, and this file is shared. Write ${{A_VARIABLE}}")
        return headers

    @property
    def is_own_server(self) -> bool:
        """Whether the config gives this model an address of its own. OpenAI's key is then not for that server."""
        return "api_base" in self.model_fields_set

    @property
    def variables(self) -> list[str]:
        """The environment variables that it reads."""
        in_headers = [name for value in self.headers.values() for name in _VARIABLE.findall(value)]
        return [*filter(None, [self.api_key_env]), *in_headers]

    @property
    def secrets(self) -> dict[str, str]:
        """What must not be repeated from a server's words, each with the name to show in its place."""
        in_address = {value: "hidden" for _, value in parse_qsl(urlsplit(self.api_base or "").query) if len(value) >= 6}
        return in_address | {os.environ[name]: name for name in self.variables if os.environ.get(name)}

    def check(self, model: str) -> None:
        if self.api_base and not re.match(r"https?://[^/\s]", self.api_base):
            raise ModelAccessError("The API base must be a URL, such as http://localhost:8000/v1.")
        if "@" in urlsplit(self.api_base or "").netloc:
            raise ModelAccessError(
                "The API base holds a user name or a password. Send them as an Authorization header, under "
                "`connections` in the config."
            )
        if _VARIABLE.search(self.api_base or ""):
            raise ModelAccessError("Only `headers` can hold a ${VARIABLE}. Write the API base out in full.")
        if unset := [name for name in self.variables if not os.environ.get(name)]:
            raise ModelAccessError(f"The connection of {model} needs the environment variable {unset[0]}. Set it.")

    def filled_headers(self) -> dict[str, str]:
        return {name: _VARIABLE.sub(lambda found: os.environ[found[1]], text) for name, text in self.headers.items()}
