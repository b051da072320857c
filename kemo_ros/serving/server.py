"""The websocket server. The model has a thread of its own, so pings and health checks never wait for it."""

import asyncio
import hmac
import ipaddress
import logging
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus

from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request, Response

from kemo_ros.errors import KemoError
from kemo_ros.runtime.policy import Policy
from kemo_ros.serving.keys import KEY_VARIABLE, authorization
from kemo_ros.serving.metadata import Metadata
from kemo_ros.serving.session import Session
from kemo_ros.serving.tokens import TokenCache
from kemo_ros.serving.wire import pack, unpack

MAX_CLIENTS = 16
_log = logging.getLogger(__name__)
# Anyone who can reach the port could otherwise fill the log with tracebacks, and debugging prints headers.
_socket_log = logging.getLogger(f"{__name__}.sockets")
_socket_log.setLevel(logging.CRITICAL)


def bind(host: str, port: int, key: str | None) -> socket.socket:
    """Claim the address. Clients are refused until a server runs on it, and openpi's then tries again."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not key and not ipaddress.ip_address(address[0]).is_loopback:
            raise KemoError(
                f"listening on {host} reaches other computers, so set an API key in {KEY_VARIABLE}"
            )
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        raise KemoError(f"cannot listen on {host} port {port}: {error}") from error
    return listener


class Server:
    def __init__(self, policy: Policy, metadata: Metadata, key: str | None, delay_s: float = 0.0) -> None:
        """`delay_s` is added to every inference."""
        self._policy, self._metadata, self._key, self._delay_s = policy, metadata, key, delay_s
        self._cache = TokenCache(policy.tokens)
        self._model_thread = ThreadPoolExecutor(1)
        self._clients = 0
        self.requests = 0

    async def run(self, listener: socket.socket, ready: Callable[[], object], stop: asyncio.Event) -> None:
        try:
            listener.listen()
        except OSError as error:  # another server took the port while the model was loading
            raise KemoError(f"cannot listen on port {listener.getsockname()[1]}: {error}") from error
        with self._model_thread:
            async with serve(
                self._converse,
                sock=listener,
                process_request=self._admit,
                compression=None,
                max_size=self._metadata.max_message_bytes,
                max_queue=1,
                close_timeout=1,
                server_header=None,
                logger=_socket_log,
            ):
                ready()
                await stop.wait()

    def _admit(self, connection: ServerConnection, request: Request) -> Response | None:
        if request.path == "/healthz":
            return connection.respond(HTTPStatus.OK, "OK\n")
        if self._key:
            given = ",".join(request.headers.get_all("Authorization")).encode(errors="replace")
            if not hmac.compare_digest(given, authorization(self._key).encode()):
                return connection.respond(HTTPStatus.UNAUTHORIZED, "The API key is missing or wrong.\n")
        elif "Origin" in request.headers:  # any web page may connect to loopback
            return connection.respond(
                HTTPStatus.FORBIDDEN, "A client that sends an Origin needs an API key.\n"
            )
        return None

    async def _converse(self, connection: ServerConnection) -> None:
        if self._clients >= MAX_CLIENTS:
            await connection.close(CloseCode.TRY_AGAIN_LATER, f"the server already has {MAX_CLIENTS} clients")
            return
        self._clients += 1
        session, loop = Session(self._policy, self._metadata, self._cache), asyncio.get_running_loop()
        _log.info("%s connected", peer := connection.remote_address[0])
        try:
            with suppress(ConnectionClosed):
                await connection.send(pack(self._metadata.model_dump(mode="json")))
                async for message in connection:
                    await connection.send(
                        await loop.run_in_executor(self._model_thread, self._answer, session, message)
                    )
        finally:
            self._clients -= 1
            _log.info("%s left", peer)

    def _answer(self, session: Session, message: str | bytes) -> str | memoryview:
        """Text is a refusal, as in openpi. The connection stays open, and keeps its memory."""
        began_s = time.monotonic()
        try:
            if isinstance(message, str):
                raise KemoError("a request must be a binary frame, not text")
            reply = session.infer(unpack(message))
        except KemoError as error:
            return str(error)
        except Exception as error:  # noqa: BLE001 (such as a full GPU, which the next request may survive)
            _log.exception("the model failed")
            return f"the model failed with {type(error).__name__}; the server's log has the details"
        if self._delay_s:
            time.sleep(self._delay_s)
        self.requests += 1
        return pack(reply | {"server_timing": {"infer_ms": 1000 * (time.monotonic() - began_s)}})
