"""The CPU time of simulating, drawing and recording each task's demonstrations."""

import argparse
import tempfile
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

from kemo_ros.sim.demos import record_demos
from kemo_ros.sim.lockstep import play_expert
from kemo_ros.sim.task import VALIDATION, select_tasks, shared_task


def cpu_s(work: Callable[[], object]) -> float:
    start_s = time.process_time()
    work()
    return time.process_time() - start_s


def measure(name: str, out: Path) -> str:
    task = shared_task(name)
    poses = [task.world.poses() for _ in play_expert(task, 0, VALIDATION, shoves=False)]
    task.world.render(poses[0])  # compiled by now
    step_s = cpu_s(lambda: list(play_expert(task, 0, VALIDATION, shoves=False))) / len(poses)
    draw_s = cpu_s(lambda: deque(map(task.world.render, poses), maxlen=1)) / len(poses)
    demo_s = cpu_s(lambda: record_demos([name], out, episodes=1, seed=0, disturbed=False, workers=1))
    return f"| `{name}` | {1e3 * step_s:.2f} ms | {1e3 * draw_s:.2f} ms | {demo_s:.2f} s |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=["all"])
    names = select_tasks(parser.parse_args().tasks)
    print("| Task | A step | Three images | A demonstration |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        record_demos(["tapped-cup"], Path(folder, "warm"), episodes=1, seed=0, workers=1)  # lazy imports
        for name in names:
            print(measure(name, Path(folder, name)), flush=True)


if __name__ == "__main__":
    main()
