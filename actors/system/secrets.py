"""Finds the secrets in an environment, and hides them."""

import functools
import os
import re
from collections.abc import Mapping
from typing import Any, TypeVar

T = TypeVar("T")
HIDDEN = "[hidden]"
_SECRET_NAME = re.compile(r"KEY(?!MAP|BOARD|RING)|TOKEN|SECRET|PASSW|CREDENTIAL", re.IGNORECASE)
_names_a_secret = functools.lru_cache(maxsize=1024)(_SECRET_NAME.search)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
_SHORTEST_SECRET = 8  # Hiding a shorter value would garble ordinary text.


class Secrets:
    def __init__(self, env: Mapping[str, str]) -> None:
        found = {v for k, v in env.items() if _names_a_secret(k) and not os.path.isabs(v)}
        found.update(p for v in env.values() if "@" in v for p in _URL_PASSWORD.findall(v))
        self.values = sorted((v for v in found if len(v) >= _SHORTEST_SECRET), key=len)[::-1]

    def hide(self, value: T) -> T:
        """In text, or anywhere in a JSON value."""
        hidden: Any = value
        if isinstance(value, str):
            for secret in self.values:
                hidden = hidden.replace(secret, HIDDEN)
        elif isinstance(value, list):
            hidden = [self.hide(item) for item in value]
        elif isinstance(value, dict):
            hidden = {key: self.hide(item) for key, item in value.items()}
        result: T = hidden
        return result
