"""A client's websocket to `kemo serve` or to a stock openpi server. It reconnects by itself."""

import socket
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from http import HTTPStatus
from typing import Any

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect
from websockets.uri import parse_uri

from kemo_ros.errors import KemoError
from kemo_ros.serving.address import server_url
from kemo_ros.serving.keys import KEY_VARIABLE, api_key, authorization
from kemo_ros.serving.wire import pack, unpack

_CONNECT_S = 10.0
# A stock server compiles its model in the first request. Callers notice silence long before this.
_REPLY_S = 600.0
_MAX_REPLY_BYTES = 16 << 20


class ConnectionLost(KemoError):
    """The server cannot be reached now. Unlike a refusal, this may pass."""


class Connection:
    """A stand-in for openpi's WebsocketClientPolicy. One thread may infer while another closes it."""

    def __init__(self, url: str, key: str | None = None) -> None:
        """Without `key`, it is read from the environment."""
        self.url, self._key = server_url(url), api_key(key)
        self._resources, self._closed, self._waiting = ExitStack(), False, False
        self._websocket: ClientConnection | None = None
        self._greeting = self._open()

    def get_server_metadata(self) -> dict[str, Any]:
        return self._greeting

    def infer(self, request: Mapping[str, Any]) -> dict[str, Any]:
        message = pack(request)
        if self._websocket:
            with suppress(ConnectionLost):  # it may have dropped while idle, so a new one is tried at once
                return self._exchange(message)
        if _identity(self._open()) != _identity(self._greeting):
            self._drop()
            raise KemoError(f"{self.url} now serves another model")
        return self._exchange(message)

    def close(self) -> None:
        """Also ends a request that is waiting, even on a server that has stopped reading."""
        self._closed = True
        if self._waiting and (websocket := self._websocket):
            with suppress(OSError):
                websocket.socket.shutdown(socket.SHUT_RDWR)
        self._drop()

    def _open(self) -> dict[str, Any]:
        if self._closed:
            raise ConnectionLost(f"the connection to {self.url} was closed")
        uri = parse_uri(self.url)
        headers = {"Authorization": authorization(self._key)} if self._key else None
        try:
            # A socket of our own is never proxied or redirected, so the key goes only where it was sent.
            stream = self._resources.enter_context(socket.create_connection((uri.host, uri.port), _CONNECT_S))
            stream.settimeout(None)
            opening = connect(
                self.url,
                sock=stream,
                additional_headers=headers,
                compression=None,
                max_size=_MAX_REPLY_BYTES,
                open_timeout=_CONNECT_S,
                # Pings reveal a server that has restarted. A stock one answers none while it infers.
                ping_interval=_CONNECT_S,
                ping_timeout=None,
                close_timeout=0.2,
            )
            self._websocket = self._resources.enter_context(opening)
            return self._read(self._websocket.recv(_CONNECT_S))
        except (OSError, ValueError, WebSocketException, KemoError) as error:
            self._drop()
            if isinstance(error, InvalidStatus) and error.response.status_code == HTTPStatus.UNAUTHORIZED:
                cause = "refused the API key" if self._key else "needs an API key"
                raise KemoError(f"{self.url} {cause}; set {KEY_VARIABLE} to the server's") from error
            raise ConnectionLost(
                f"cannot connect to {self.url}: {_printable(str(error) or 'timed out')}"
            ) from error

    def _exchange(self, message: memoryview) -> dict[str, Any]:
        try:
            if not (websocket := self._websocket):
                raise OSError("it was closed")
            self._waiting = True
            websocket.send(message)
            return self._read(websocket.recv(_REPLY_S))
        except (OSError, ConnectionClosed) as error:
            self._drop()
            raise ConnectionLost(f"lost the connection to {self.url}: {_printable(str(error))}") from error
        finally:
            self._waiting = False

    def _read(self, frame: str | bytes) -> dict[str, Any]:
        if isinstance(frame, str):  # from a stock server, a traceback that ends with its cause
            raise KemoError(f"the server refused: {_printable(frame.strip().rpartition(chr(10))[2])}")
        return unpack(frame)

    def _drop(self) -> None:
        self._websocket = None
        self._resources.pop_all().close()


def _identity(greeting: dict[str, Any]) -> bytes:
    return bytes(pack(greeting))


def _printable(text: str) -> str:
    """What a server says must not drive the terminal."""
    return "".join(character if character.isprintable() else " " for character in text[:400])
