"""The API key. It comes from the environment, as a command line is visible to every user."""

import os

from kemo_ros.errors import KemoError

KEY_VARIABLE = "KEMO_API_KEY"


def api_key(given: str | None = None) -> str | None:
    # A key read from a file often brings its newline or byte-order mark along.
    key = (given or os.environ.get(KEY_VARIABLE, "")).lstrip("\N{ZERO WIDTH NO-BREAK SPACE}").strip()
    if not (key.isascii() and key.isprintable()) or len(key) > 1000:
        raise KemoError(f"the API key ({KEY_VARIABLE}) must be one line of at most 1000 ASCII characters")
    return key or None


def authorization(key: str) -> str:
    """The header's value, as openpi's client writes it."""
    return f"Api-Key {key}"
