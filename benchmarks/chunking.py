"""Whether slow inference leaves a seam in the command stream, in lockstep or on the live graph.

    python benchmarks/chunking.py [--delay 0.3] [--episodes 10] [--unguided] [--live]

Commands are sampled once a step. A step's acceleration is that of the arm joint that accelerates most. A seam
would show as more of it in the four steps after a chunk is handed over than at other times.
"""

import argparse
import dataclasses
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from kemo_ros.evaluation.episode import PolicyEpisode
from kemo_ros.robot import Robot, is_gripper
from kemo_ros.runtime.bundle import Bundle, shipped_model
from kemo_ros.runtime.policy import load_encoder, load_policy
from kemo_ros.sim.task import VALIDATION, find_task

ROBOT, MODEL = Robot.load(), shipped_model()
ARMS = [not is_gripper(name) for name in ROBOT.joint_names]
SEAM_STEPS = 4
# Success, starved ticks, each step's command, and the steps at which a chunk came.
Played = tuple[bool, int, np.ndarray, list[int]]


def lockstep(delay_s: float, episodes: int, unguided: bool) -> Iterator[Played]:
    bundle, task = Bundle.load(MODEL), find_task("cover-blocks")(ROBOT)
    policy, encoder = load_policy(bundle), load_encoder(bundle)
    if unguided:
        plan = policy.plan
        policy.plan = lambda observation, *rest: plan(dataclasses.replace(observation, leftover=None), *rest)
    for seed in range(episodes):
        episode = PolicyEpisode(task, policy, encoder, task.reset(seed, VALIDATION), delay_s)
        commands, handovers = [], []
        while not task.progress.done:
            commands.append(episode.run.controller.command)
            before = episode.planner.chunk
            episode.advance()
            handovers += [len(commands) - 1] * (episode.planner.chunk is not before)
        yield task.progress.success, episode.run.controller.starved_ticks, np.array(commands), handovers


def live(delay_s: float, episodes: int) -> list[Played]:
    """From the topics of `kemo rollout --server`."""
    sys.path.insert(0, str(Path(__file__).parents[1] / "test"))
    from fakes.graph import Graph, topics
    from fakes.serving import kemo_serve

    def steps(stamp: Any, start: Any) -> float:
        return (stamp.sec - start.sec + (stamp.nanosec - start.nanosec) / 1e9) * ROBOT.step_rate_hz

    def play(url: str, seed: int) -> Played:
        with Graph("rollout", "--server", url, "--seed", seed) as graph:
            commands, handed = graph.listen(topics.JOINT_COMMANDS), []
            topic = topics.ACTION_CHUNK
            graph.node.create_subscription(
                topic.type, topic.name, lambda _: handed.extend(commands[-1:]), topic.qos
            )
            (result,) = graph.finish()
        print({key: result[key] for key in ("real_time_factor", "refused_chunks")}, file=sys.stderr)
        start = graph.episode.start
        at, positions = (
            [steps(m.header.stamp, start) for m in commands],
            np.array([m.position for m in commands]),
        )
        handovers = [round(steps(message.header.stamp, start)) for message in handed]
        sampled = [np.interp(np.arange(handovers[-1] + 1), at, column) for column in positions.T]
        return result["success"], result["starved_ticks"], np.transpose(sampled), handovers

    with kemo_serve("--model", MODEL, "--delay", delay_s) as (_, url):
        return [play(url, seed) for seed in range(episodes)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--delay", type=float, default=0.3)
    parser.add_argument("--episodes", type=int, default=10)
    parser.add_argument("--unguided", action="store_true", help="hide the leftover rows from the model")
    parser.add_argument("--live", action="store_true")
    args = parser.parse_args()
    runs = list(
        live(args.delay, args.episodes) if args.live else lockstep(args.delay, args.episodes, args.unguided)
    )
    seam, elsewhere = [], []
    for _, _, commands, handovers in runs:
        accelerations = np.abs(np.diff(commands[:, ARMS], 2, axis=0)).max(1) * ROBOT.step_rate_hz**2
        after = np.isin(np.arange(1, len(commands) - 1), np.add.outer(handovers, range(SEAM_STEPS)))
        seam += accelerations[after].tolist()
        elsewhere += accelerations[~after].tolist()
    print(
        f"{sum(run[0] for run in runs)} of {len(runs)} succeeded, {sum(run[1] for run in runs)} starved ticks"
    )
    for name, values in (("at seams", seam), ("elsewhere", elsewhere)):
        rms, high = np.sqrt(np.mean(np.square(values))), np.percentile(values, 99)
        print(
            f"{name:<10} {rms:5.1f} rad/s² RMS, {high:5.1f} at the 99th percentile, over {len(values)} steps"
        )


if __name__ == "__main__":
    main()
