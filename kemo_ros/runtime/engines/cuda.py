"""The few calls of CUDA's driver API that TensorRT needs around it. The driver ships the library."""

import ctypes
import functools
import math
import weakref
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

import numpy as np

# As in cuda.h, whose macros add the suffixes.
_SIGNATURES: dict[str, list[Any]] = {
    "cuInit": [c_uint],
    "cuGetErrorName": [c_int, POINTER(c_char_p)],
    "cuDeviceGet": [POINTER(c_int), c_int],
    "cuDeviceGetName": [c_void_p, c_int, c_int],
    "cuDevicePrimaryCtxRetain": [POINTER(c_void_p), c_int],
    "cuCtxSetCurrent": [c_void_p],
    "cuMemAlloc_v2": [POINTER(c_uint64), c_size_t],
    "cuMemFree_v2": [c_uint64],
    "cuMemAllocHost_v2": [POINTER(c_void_p), c_size_t],
    "cuMemFreeHost": [c_void_p],
    "cuMemcpyHtoDAsync_v2": [c_uint64, c_void_p, c_size_t, c_void_p],
    "cuMemcpyDtoHAsync_v2": [c_void_p, c_uint64, c_size_t, c_void_p],
    "cuStreamCreate": [POINTER(c_void_p), c_uint],
    "cuStreamDestroy_v2": [c_void_p],
    "cuStreamSynchronize": [c_void_p],
    "cuStreamBeginCapture_v2": [c_void_p, c_int],
    "cuStreamEndCapture": [c_void_p, POINTER(c_void_p)],
    "cuGraphInstantiateWithFlags": [POINTER(c_void_p), c_void_p, c_uint64],
    "cuGraphDestroy": [c_void_p],
    "cuGraphExecDestroy": [c_void_p],
    "cuGraphLaunch": [c_void_p, c_void_p],
}
STREAM_NON_BLOCKING = 1
CAPTURE_THREAD_LOCAL = 1


class CudaError(RuntimeError):
    pass


def _library() -> Any:
    return ctypes.CDLL("libcuda.so.1")


class Driver:
    """The first visible GPU, through the context that torch and TensorRT use too."""

    def __init__(self) -> None:
        library = _library()
        self._functions = {name: getattr(library, name) for name in _SIGNATURES}
        for name, function in self._functions.items():
            function.argtypes = _SIGNATURES[name]
        self.call("cuInit", 0)
        self._device = self.get(c_int, "cuDeviceGet", 0)
        self._context: int | None = None
        name_buffer = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", name_buffer, len(name_buffer), self._device)
        self.name = name_buffer.value.decode()

    def call(self, name: str, *arguments: object) -> None:
        if code := self._functions[name](*arguments):
            text = c_char_p()
            self._functions["cuGetErrorName"](code, byref(text))
            raise CudaError(f"{name} failed with {text.value.decode() if text.value else code}")

    def get(self, kind: Any, name: str, *arguments: object) -> int:
        """Call a function that answers through its first argument."""
        result = kind()
        self.call(name, byref(result), *arguments)
        return result.value

    def enter(self) -> None:
        """Each thread must, before it uses the GPU."""
        self._context = self._context or self.get(c_void_p, "cuDevicePrimaryCtxRetain", self._device)
        self.call("cuCtxSetCurrent", self._context)

    def free_with(self, owner: object, name: str, handle: int) -> None:
        """At exit the driver frees everything itself."""

        def free() -> None:
            self.enter()
            self.call(name, handle)

        weakref.finalize(owner, free).atexit = False

    def pinned(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """Zeroed memory that the GPU copies to and from directly. It lasts as long as any view of it."""
        size = math.prod(shape) * dtype.itemsize
        address = self.get(c_void_p, "cuMemAllocHost_v2", size)
        memory = (ctypes.c_byte * size).from_address(address)
        self.free_with(memory, "cuMemFreeHost", address)
        ctypes.memset(address, 0, size)
        return np.frombuffer(memoryview(memory), dtype).reshape(shape)


@functools.cache
def driver() -> Driver | None:
    try:
        return Driver()
    except (OSError, AttributeError, CudaError):  # no library, one from before CUDA 11.4, or no GPU
        return None


def gpu() -> str | None:
    """The name of the GPU that engines would use."""
    found = driver()
    return found.name if found else None
