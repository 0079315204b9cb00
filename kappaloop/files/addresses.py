"""Addresses as they may be shown."""

import re


def without_secrets(text: str) -> str:
    """The text without the password or the query of any URL in it."""
    return re.sub(r"(?<=://)[^/\s]*@|\?\S*=\S*", "", text)
