"""The graph of `kemo rollout`. `--show-args` lists the arguments."""

from launch import LaunchDescription

from kemo_ros.nodes.launch import describe


def generate_launch_description() -> LaunchDescription:
    return describe("rollout")
