"""Servers on loopback, and openpi's message format written out again as an independent check."""

import asyncio
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import msgpack
import numpy as np
from websockets.sync.server import serve

from kemo_ros.serving.metadata import Metadata
from kemo_ros.serving.server import Server, bind

KEMO = str(Path(sys.executable).with_name("kemo"))


def encode(message):
    def array(a):
        return {b"__ndarray__": True, b"data": a.tobytes(), b"dtype": a.dtype.str, b"shape": a.shape}

    return msgpack.packb(message, default=array)


def decode(data):
    def array(m):
        return np.ndarray(m[b"shape"], m[b"dtype"], m[b"data"]) if b"__ndarray__" in m else m

    return msgpack.unpackb(data, object_hook=array)


def pictures(seed, size_px=96):
    return np.random.default_rng(seed).integers(256, size=(3, size_px, size_px, 3), dtype=np.uint8)


def planes(metadata, images):
    """As openpi's ALOHA client sends them."""
    return {name: image.transpose(2, 0, 1) for name, image in zip(metadata.cameras, images, strict=True)}


@contextmanager
def serving(policy, metadata: Metadata, key=None, port=0, delay_s=0.0):
    """Our server in a thread. Yields its address."""
    ready, loop, stop = threading.Event(), asyncio.new_event_loop(), asyncio.Event()
    with bind("127.0.0.1", port, key) as listener:
        work = Server(policy, metadata, key, delay_s).run(listener, ready.set, stop)
        thread = threading.Thread(target=loop.run_until_complete, args=[work])
        thread.start()
        try:
            assert ready.wait(30)
            yield f"ws://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            loop.call_soon_threadsafe(stop.set)
            thread.join()
            loop.close()


@contextmanager
def kemo_serve(*arguments, environment=None):
    """The command. Yields its process and its address."""
    command = [KEMO, "serve", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            line = next(line for line in process.stderr if "ws://" in line)
            yield process, "ws://" + line.partition("ws://")[2].split()[0]
        finally:
            process.kill()


@contextmanager
def stock_server(infer):
    """Behaves as openpi's: bare metadata, and a traceback followed by code 1011 on any error."""

    def converse(connection):
        connection.send(encode({"reset_pose": [0, -1.5, 1.5, 0, 0, 0]}))
        for message in connection:
            try:
                connection.send(encode(infer(decode(message))))
            except ValueError as error:
                connection.send(f"Traceback (most recent call last):\n  File ...\nValueError: {error}\n")
                connection.close(1011)

    with serve(converse, "127.0.0.1", 0, compression=None, max_size=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"
