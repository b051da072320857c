"""A server's address, as users type it."""

from urllib.parse import urlsplit

from kemo_ros.errors import KemoError
from kemo_ros.serving.keys import KEY_VARIABLE

PORT = 8000  # openpi's


def server_url(text: str) -> str:
    """`host` and `host:port` stand for ws://host:8000 and ws://host:port."""
    text = text.strip()
    if "@" in text or "?" in text:  # not repeated, as it may hold a secret
        raise KemoError(f"a server's address may not hold credentials or a query; set {KEY_VARIABLE}")
    try:
        parts = urlsplit(text if "://" in text else f"ws://{text}")
        port = parts.port
    except ValueError:
        parts, port = urlsplit(""), None
    if parts.scheme not in ("ws", "wss") or not parts.hostname or parts.fragment or port == 0:
        raise KemoError(f"{text!r:.80} is not a server's address, such as ws://gpu-box:{PORT}")
    if port is None and "://" not in text:
        parts = parts._replace(netloc=f"{parts.netloc}:{PORT}")
    return parts.geturl()
