"""Runs a model on the fastest engine that is accurate, or on exactly the one that was asked for."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kemo_ros.runtime.engines.interface import Arrays, Inputs, Model


class Engine:
    """Shapes are fixed, and a graph's free axis is `batch` long. Threads that share it take turns.

    `threads` is 1 in the live graph, where other processes need the cores; 0 means all of them.
    """

    def __init__(self, model: Path | Model, name: str = "auto", threads: int = 1, batch: int = 1) -> None:
        from kemo_ros.runtime.engines.choice import start  # a remote policy's client does without

        model = Model.of_graph(model, batch) if isinstance(model, Path) else model
        started = start(model, name, threads)
        self.name, self.precision, self.batch = started.choice.engine, started.choice.precision, model.batch
        self._runner, self._turn = started.runner, threading.Lock()

    @contextmanager
    def running(self, inputs: Inputs) -> Iterator[Arrays]:
        """Allocates no array: it lends the engine's own outputs, which the next call overwrites."""
        with self._turn:
            yield self._runner.run(inputs)

    def run(self, inputs: Inputs) -> Arrays:
        """Outputs to keep."""
        with self.running(inputs) as outputs:
            return {name: array.copy() for name, array in outputs.items()}
