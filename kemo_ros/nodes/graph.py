"""The one description of the graph. `ros2 launch` and the `kemo` commands both start what it lists."""

import os
import secrets
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from kemo_ros.control.clock import SteadyClock
from kemo_ros.errors import FileError, KemoError
from kemo_ros.files import digest
from kemo_ros.nodes.claim import claim
from kemo_ros.nodes.environment import node_environment
from kemo_ros.nodes.leftovers import free_shared_memory
from kemo_ros.nodes.options import Options
from kemo_ros.nodes.run import METADATA, Run
from kemo_ros.nodes.scratch import PARAMETERS

# Long enough for real arms to park.
SHUTDOWN_S = 40.0
USER_ERROR = 2
_MAX_QUICK_CRASHES, _QUICK_S = 5, 30.0


@dataclass(frozen=True)
class Graph:
    nodes: dict[str, str]  # executables by node name
    namespace: str
    scratch: Path
    environment: dict[str, str]
    real: bool
    replay: bool
    id: str = ""
    _crashes_s: dict[str, deque[float]] = field(default_factory=dict)

    @property
    def parameters_file(self) -> Path:
        return self.scratch / PARAMETERS

    def restarts(self, node: str, exit_code: int) -> bool:
        """Whether a node that has just ended is started again. One that keeps crashing is not."""
        if self.replay or exit_code == USER_ERROR or (node == "reporter" and exit_code == 0):
            return False
        free_shared_memory()
        crashes_s = self._crashes_s.setdefault(node, deque(maxlen=_MAX_QUICK_CRASHES + 1))
        crashes_s.append(time.monotonic())
        return len(crashes_s) <= _MAX_QUICK_CRASHES or crashes_s[-1] - crashes_s[0] > _QUICK_S

    def ends_with(self, node: str, exit_code: int) -> bool:
        """Whether a node's exit ends the graph. After a crash, real arms hold until the user has looked."""
        return not self.real or exit_code == USER_ERROR or (node == "reporter" and exit_code == 0)


@contextmanager
def open_graph(options: Options) -> Iterator[Graph]:
    """Check all that can be checked before a node starts, and hold the namespace while the graph runs."""
    run, namespace = Run(options), "/" + options.namespace.lstrip("/")
    _check(run)
    with ExitStack() as stack:
        for node in run.own_nodes.keys() & {"supervisor", "policy"}:
            refusal = f"a graph is already running in {namespace}; choose another namespace"
            stack.enter_context(claim(f"{namespace}/{node}", refusal))
        stack.callback(free_shared_memory)
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="kemo-"))
        graph = Graph(
            run.own_nodes,
            namespace,
            Path(scratch),
            node_environment(options.network),
            run.real,
            run.mode == "replay",
            "" if options.part == "gpu" else secrets.token_hex(4),  # which serves one graph after another
        )
        values = options.model_dump(mode="json", exclude_none=True)
        values |= {"instruction": run.instruction, "scratch": scratch, "launcher_pid": os.getpid()}
        values |= {"clock_offset_ns": SteadyClock().offset_ns, "graph_id": graph.id}
        if options.part != "all":
            values["setup"] = digest(run.metadata.model, run.robot.joints, run.rate_hz, run.first_step(0))
        # All as quoted text: ROS would read an instruction such as 1e3 or yes as another type.
        document = {"/**": {"ros__parameters": {name: str(value) for name, value in values.items()}}}
        graph.parameters_file.write_text(yaml.safe_dump(document, default_style='"'))
        if run.mode == "rollout":
            (graph.scratch / METADATA).write_text(run.metadata.model_dump_json())
        yield graph


def _check(run: Run) -> None:
    from kemo_ros.runtime.engines.catalogue import parse_engine

    options = run.options
    parse_engine(options.engine)
    if options.part != "all" and (options.server or not options.network):
        raise KemoError("a graph on two computers needs the network option, and takes no server")
    if run.mode == "record" and not run.recording:
        raise KemoError("name the dataset to record into (out)")
    if run.mode != "replay" and not run.real:
        from kemo_ros.sim.task import find_task
        from kemo_ros.sim.world import check_robot

        find_task(options.task)
        try:
            check_robot(run.robot)
        except KemoError as error:
            raise FileError(options.robot, error) from error
    if run.mode == "record" and run.real and not run.robot.leaders:
        raise FileError(options.robot, "lists no leaders, and recording needs them")
    if run.mode == "rollout" and not options.server:
        run.bundle.check_instruction(run.instruction)
    if run.recording and not run.instruction.strip():
        raise KemoError("give the instruction to store with each episode")
    if repeated := [name for name in run.joint_names if run.joint_names.count(name) > 1]:
        raise FileError(options.dataset, f"names the joint '{repeated[0]}' twice, and topics match by name")
    run.rules  # noqa: B018 (refuses an episode that the dataset lacks)
    run.first_step(0)  # refuses examples that do not fit
    if options.video:
        _check_video(options.video, run)


def _check_video(path: Path, run: Run) -> None:
    if not run.cameras:
        raise KemoError("a video needs cameras")
    if path.is_dir() or (path.exists() and path.stat().st_size):
        raise FileError(path, "already exists; choose a new file")
