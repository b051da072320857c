"""`kemo bench`: how long each stage takes on this computer, and whether the rig will keep its rate."""

import argparse
from dataclasses import asdict

from tqdm import tqdm

from kemo_ros.cli import arguments
from kemo_ros.cli.main import Result
from kemo_ros.doctor.budget import shortfalls
from kemo_ros.doctor.stages import Bench, Timing
from kemo_ros.errors import KemoError, unknown
from kemo_ros.parallel import usable_cores
from kemo_ros.robot import Robot
from kemo_ros.runtime.bundle import Bundle, shipped_model
from kemo_ros.runtime.engines.catalogue import parse_engine


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"{', '.join(Bench.STAGES)} (default: all)")
    add("--robot", type=arguments.path, help="robot file (default: the simulator); no device is opened")
    add("--model", type=arguments.path, help="model (default in simulation: the shipped one)")
    add("--seconds", type=arguments.seconds, default=2.0, help="time spent on each stage (default: 2)")
    arguments.add_engine(parser)


def run(args: argparse.Namespace) -> Result:
    for name in args.names:
        if name not in Bench.STAGES:
            raise KemoError(unknown("stage", name, Bench.STAGES))
    parse_engine(args.engine)
    robot = Robot.load(args.robot)
    bundle = Bundle.load(args.model or shipped_model(), robot) if args.model or robot.simulated else None
    if bundle:
        bundle.check_fits(robot)
    possible = [name for name in Bench.STAGES if bundle or name not in Bench.NEED_A_MODEL]
    if refused := [name for name in args.names if name not in possible]:
        raise KemoError(f"the robot '{robot.name}' is real, so name the model to time '{refused[0]}' with")

    bench = Bench(robot, bundle, args.engine, args.seconds)
    names = tqdm(args.names or possible, "stages", disable=None, leave=False)
    timings: dict[str, Timing] = {name: getattr(bench, name)() for name in names}
    problems = list(shortfalls(timings, robot, bundle.manifest if bundle else None, usable_cores()))

    model = (args.model or "the shipped one") if bundle else "none, so its stages are left out"
    lines = [f"robot: {'the simulator' if robot.simulated else robot.name}", f"model: {model}"]
    lines += [f"engine: {bench.engine_name}"] * bool(bench.engine_name)
    lines.append(f"\n{'stage':<10}{'p50 ms':>10}{'p99 ms':>10}{'cores':>7}{'runs':>8}")
    for name, it in timings.items():
        lines.append(f"{name:<10}{it.p50_ms:>10.3f}{it.p99_ms:>10.3f}{it.cores:>7.2f}{it.runs:>8}")
    rates = f"{robot.step_rate_hz} Hz steps and {robot.control_rate_hz} Hz control"
    lines += ["", *(problems or [f"These stages keep up with {rates}."])]
    data = {
        "stages": [{"name": name, **asdict(timing)} for name, timing in timings.items()],
        "engine": bench.engine_name,
        "keeps_rate": not problems,
        "problems": problems,
    }
    return Result("\n".join(lines), data, exit_code=int(bool(problems)))
