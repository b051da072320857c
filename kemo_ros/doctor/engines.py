"""Which engines really start. Libraries list devices that they cannot use, so each runs a small graph."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kemo_ros.devices.interfaces import Finding
from kemo_ros.errors import KemoError
from kemo_ros.runtime.engines.catalogue import KINDS, MODULE_REFERENCE, Kind
from kemo_ros.runtime.engines.choice import starting
from kemo_ros.runtime.engines.interface import FP32, Model
from kemo_ros.runtime.engines.onnx_runtime import example_graph

if TYPE_CHECKING:
    from torch import nn

NVIDIA_DEVICE = Path("/dev/nvidiactl")


def examine_engines() -> Iterator[Finding]:
    for kind in KINDS.values():
        name = f"engine {kind.name}"
        # The first is never the fastest, and slow to import. The second is made of two others.
        if kind is MODULE_REFERENCE or FP32 not in kind.precisions:
            continue
        if obstacle := kind.obstacle():
            # A missing GPU or library is no fault. A GPU without its driver is.
            driverless = kind.on_gpu and not kind.device() and NVIDIA_DEVICE.exists()
            yield Finding(
                name, f"cannot start: {obstacle}", "reinstall NVIDIA's driver" if driverless else ""
            )
            continue
        try:
            yield Finding(name, _try(kind))
        except KemoError as error:
            needs = " and the NVIDIA libraries that it needs (docs/engines.md)" if kind.on_gpu else ""
            yield Finding(name, str(error).removeprefix(f"{name} "), f"reinstall {kind.library}{needs}")


def _try(kind: Kind) -> str:
    with starting(kind.name), tempfile.TemporaryDirectory() as folder:
        backend, model = kind.load(), Model("sigmoid", "", example_graph, module=_sigmoid, image_px=2)
        backend.build(model, FP32, Path(folder))
        runner = backend.start(model, FP32, Path(folder), 1)
        outputs = runner.run({name: np.ones_like(array) for name, array in runner.inputs.items()})
        if not all(np.allclose(array, 1 / (1 + np.exp(-1)), atol=1e-4) for array in outputs.values()):
            raise RuntimeError("it gives a wrong answer")
        device = f" on {kind.device()}" if kind.on_gpu else ""
        version, precisions = backend.version.partition("-")[0], ", ".join(backend.precisions())
        return f"starts{device}: version {version}, in {precisions}"


def _sigmoid() -> "nn.Module":
    from torch import nn

    return nn.Sigmoid()
