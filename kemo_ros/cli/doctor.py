"""`kemo doctor`: is everything plugged in and fast enough?"""

import argparse
import sys
from contextlib import redirect_stdout
from dataclasses import asdict

from kemo_ros.cli import arguments
from kemo_ros.cli.main import Result
from kemo_ros.data.dataset import Dataset
from kemo_ros.doctor.checkup import checkup
from kemo_ros.robot import SIM_ROBOT, Robot


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--robot", type=arguments.path, help="robot file (default: the simulator)")
    parser.add_argument(
        "--dataset", type=arguments.path, help="compare the cameras' views with this dataset's"
    )


def run(args: argparse.Namespace) -> Result:
    robot_file = args.robot or SIM_ROBOT
    robot, dataset = Robot.load(robot_file), Dataset(args.dataset) if args.dataset else None
    with redirect_stdout(sys.stderr):  # vendors' libraries print
        findings = list(checkup(robot, robot_file, dataset))
    faults = sum(bool(finding.next_step) for finding in findings)
    width, lines = max(len(finding.device) for finding in findings), []
    for finding in findings:
        lines.append(
            f"{'FAULT' if finding.next_step else '':<5}  {finding.device:<{width}}  {finding.detail}"
        )
        if finding.next_step:
            lines.append(f"{'':<{width + 9}}next: {finding.next_step}")
    lines.append(f"{faults or 'No'} fault{'s' * (faults != 1)}.")
    data = {
        "robot": robot.name,
        "simulated": robot.simulated,
        "faults": faults,
        "findings": [asdict(finding) for finding in findings],
    }
    return Result("\n".join(lines), data, exit_code=int(faults > 0))
