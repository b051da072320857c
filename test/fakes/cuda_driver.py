"""A strict stand-in for libcuda, behind real C function pointers with the signatures in cuda.h.

Work on a stream happens only when the stream is synchronised, and device addresses cannot be dereferenced.
"""

import ctypes
import itertools
import threading
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_size_t, c_uint, c_ulonglong, c_void_p

OUT_OF_MEMORY, CAPTURE_INVALIDATED, _MISUSE = 2, 901, 1
_NAMES = {
    OUT_OF_MEMORY: b"CUDA_ERROR_OUT_OF_MEMORY",
    CAPTURE_INVALIDATED: b"CUDA_ERROR_STREAM_CAPTURE_INVALIDATED",
    _MISUSE: b"CUDA_ERROR_INVALID_VALUE",
}
_CONTEXT = 0x7F00_0000_0000  # handles need all 64 bits
_HANDLE = POINTER(c_void_p)
_EXPORTS = {}


def export(*types, needs_context=True):
    def register(method):
        _EXPORTS[method.__name__] = (types, needs_context)
        return method

    return register


class Stream:
    def __init__(self):
        self.pending, self.capture, self.invalidated = [], None, False

    def enqueue(self, work):
        (self.pending if self.capture is None else self.capture).append(work)


class Gpu:
    def __init__(self, name="NVIDIA H100"):
        self.name, self.full = name, False
        self.misuses, self.calls = [], []
        self.memory, self.pinned, self.streams, self.graphs, self.executables = {}, {}, {}, {}, {}
        self._handles = itertools.count(_CONTEXT + 2**32, 2**32)
        self._thread, self._initialised = threading.local(), False

    def library(self):
        return type("Library", (), {name: self._pointer(name, *how) for name, how in _EXPORTS.items()})

    def _pointer(self, name, types, needs_context):
        def call(*arguments):
            self.calls.append(name)
            try:
                assert self._initialised or name in ("cuInit", "cuGetErrorName"), "before cuInit"
                if needs_context:
                    self.require_context()
                return getattr(self, name)(*arguments) or 0
            except Exception as error:  # noqa: BLE001 (it cannot cross C)
                self.misuses.append(f"{name}: {error!r}")
                return _MISUSE

        return CFUNCTYPE(c_int, *types)(call)

    def require_context(self):
        assert getattr(self._thread, "context", None) == _CONTEXT, "this thread has no context"

    def _new(self, table, value, out):
        out[0] = handle = next(self._handles)
        table[handle] = value

    def _require_idle(self):
        assert not any(stream.pending or stream.capture is not None for stream in self.streams.values())

    @export(c_uint, needs_context=False)
    def cuInit(self, flags):
        assert flags == 0
        self._initialised = True

    @export(c_int, POINTER(c_char_p), needs_context=False)
    def cuGetErrorName(self, code, out):
        out[0] = _NAMES[code]

    @export(POINTER(c_int), c_int, needs_context=False)
    def cuDeviceGet(self, out, ordinal):
        assert ordinal == 0
        out[0] = 0

    @export(c_void_p, c_int, c_int, needs_context=False)
    def cuDeviceGetName(self, out, length, device):
        assert device == 0
        ctypes.memmove(out, self.name.encode() + b"\0", min(length, len(self.name) + 1))

    @export(_HANDLE, c_int, needs_context=False)
    def cuDevicePrimaryCtxRetain(self, out, device):
        out[0] = _CONTEXT

    @export(c_void_p, needs_context=False)
    def cuCtxSetCurrent(self, context):
        self._thread.context = context

    @export(POINTER(c_ulonglong), c_size_t)
    def cuMemAlloc_v2(self, out, size):
        assert size > 0
        return OUT_OF_MEMORY if self.full else self._new(self.memory, bytearray(b"\xff" * size), out)

    @export(c_ulonglong)
    def cuMemFree_v2(self, address):
        del self.memory[address]

    @export(_HANDLE, c_size_t)
    def cuMemAllocHost_v2(self, out, size):
        block = ctypes.create_string_buffer(b"\xff" * size, size)
        out[0] = ctypes.addressof(block)
        self.pinned[out[0]] = block

    @export(c_void_p)
    def cuMemFreeHost(self, address):
        del self.pinned[address]

    def _copy(self, host, device, size, stream, upload):
        assert size <= min(len(self.pinned[host]), len(self.memory[device]))

        def work():
            if upload:
                self.memory[device][:size] = self.pinned[host].raw[:size]
            else:
                self.pinned[host][:size] = bytes(self.memory[device][:size])

        self.streams[stream].enqueue(work)

    @export(c_ulonglong, c_void_p, c_size_t, c_void_p)
    def cuMemcpyHtoDAsync_v2(self, device, host, size, stream):
        self._copy(host, device, size, stream, upload=True)

    @export(c_void_p, c_ulonglong, c_size_t, c_void_p)
    def cuMemcpyDtoHAsync_v2(self, host, device, size, stream):
        self._copy(host, device, size, stream, upload=False)

    @export(_HANDLE, c_uint)
    def cuStreamCreate(self, out, flags):
        assert flags in (0, 1)
        self._new(self.streams, Stream(), out)

    @export(c_void_p)
    def cuStreamDestroy_v2(self, stream):
        assert not self.streams.pop(stream).pending

    @export(c_void_p)
    def cuStreamSynchronize(self, handle):
        stream = self.streams[handle]
        assert stream.capture is None, "during a capture"
        while stream.pending:
            stream.pending.pop(0)()

    @export(c_void_p, c_int)
    def cuStreamBeginCapture_v2(self, stream, mode):
        assert mode in (0, 1, 2)
        self._require_idle()
        self.streams[stream].capture = []

    @export(c_void_p, _HANDLE)
    def cuStreamEndCapture(self, handle, out):
        stream = self.streams[handle]
        assert stream.capture is not None
        work, stream.capture, invalidated, stream.invalidated = (
            stream.capture,
            None,
            stream.invalidated,
            False,
        )
        return CAPTURE_INVALIDATED if invalidated else self._new(self.graphs, work, out)

    @export(_HANDLE, c_void_p, c_ulonglong)
    def cuGraphInstantiateWithFlags(self, out, graph, flags):
        self._new(self.executables, self.graphs[graph], out)

    @export(c_void_p)
    def cuGraphDestroy(self, graph):
        del self.graphs[graph]

    @export(c_void_p)
    def cuGraphExecDestroy(self, executable):
        del self.executables[executable]

    @export(c_void_p, c_void_p)
    def cuGraphLaunch(self, executable, stream):
        self.streams[stream].pending += self.executables[executable]
