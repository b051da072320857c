"""Starts the graph under `ros2 launch`."""

import atexit
from contextlib import ExitStack
from difflib import get_close_matches
from typing import Any

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch_ros.actions import Node

from kemo_ros.nodes.graph import SHUTDOWN_S, Graph, open_graph
from kemo_ros.nodes.options import NAMES, Mode, Options


def describe(mode: Mode) -> LaunchDescription:
    def start(context: LaunchContext) -> list[Node]:
        # A mistyped `robot` must be an error, not the simulator. Unlike names are an including file's.
        configurations = context.launch_configurations.items()
        given = {
            name: value for name, value in configurations if get_close_matches(name, NAMES[mode], 1, 0.8)
        }
        stack = ExitStack()
        graph = stack.enter_context(open_graph(Options.parse(given | {"mode": mode})))
        atexit.register(stack.close)
        return [_node(graph, name) for name in graph.nodes]

    arguments = [
        DeclareLaunchArgument(name, default_value="", description=Options.model_fields[name].description)
        for name in NAMES[mode]
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=start)])


def _node(graph: Graph, name: str) -> Node:
    def on_exit(event: Any, context: LaunchContext) -> list[Node | Shutdown]:
        if context.is_shutdown:
            return []
        if graph.restarts(name, event.returncode):
            return [_node(graph, name)]
        return [Shutdown(reason=f"{name} ended")] if graph.ends_with(name, event.returncode) else []

    return Node(
        package="kemo_ros",
        executable=graph.nodes[name],
        name=name,
        namespace=graph.namespace,
        parameters=[str(graph.parameters_file)],
        additional_env=graph.environment,
        output="screen",
        on_exit=on_exit,
        sigterm_timeout=str(SHUTDOWN_S),
    )
