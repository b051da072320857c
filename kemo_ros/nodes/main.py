"""The entry point of every node. `nodes/<executable>.py` defines NODE."""

import importlib
import logging
import signal
import sys
import traceback

from kemo_ros.errors import KemoError
from kemo_ros.nodes.deadline import exit_within
from kemo_ros.nodes.environment import prepare_ros

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_CLOSING_S = 2


def main(executable: str) -> int:
    # Until the node exists there is nothing to tidy, so a signal simply ends the process.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    logging.basicConfig(format="%(message)s")
    logging.getLogger("kemo_ros").setLevel(logging.INFO)
    prepare_ros()
    import rclpy

    from kemo_ros.nodes.scratch import claim_error

    node_type = importlib.import_module(f"kemo_ros.nodes.{executable}").NODE
    # rclpy's own handlers shut the context down under a callback that is still running.
    received: list[int] = []
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda number, _: received.append(number))
    rclpy.init(args=sys.argv, signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node = None
    try:
        node = node_type(executable, received)
        node.serve()
        # The reporter's 0 ends the graph and parks the arms, which killing one node must not do.
        exit_code = 128 + signal.SIGTERM if received == [signal.SIGTERM] else 0
    except KemoError as error:
        if not node or claim_error(node.options):
            print(f"kemo: {error}", file=sys.stderr)
        exit_code = 2
    except Exception:  # noqa: BLE001 (shown now, in case the deadline ends the process)
        traceback.print_exc()
        exit_code = 1
    # Fast DDS spins for ever if it is closed while it takes note of another node, as when all end together.
    exit_within(_CLOSING_S, exit_code)
    if node:  # left to the C library's exit handlers, closing can spin too
        node.destroy_node()
    rclpy.shutdown()
    return exit_code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
