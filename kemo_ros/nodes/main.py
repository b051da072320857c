"""The entry point of every node. `nodes/<executable>.py` defines NODE."""

import importlib
import logging
import signal
import sys

from kemo_ros.errors import KemoError
from kemo_ros.nodes.environment import prepare_ros

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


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
    except KemoError as error:
        if not node or claim_error(node.options):
            print(f"kemo: {error}", file=sys.stderr)
        return 2
    finally:
        # Left to the C library's exit handlers, Fast DDS can spin for ever on a callback that never ends.
        if node:
            node.destroy_node()
        rclpy.shutdown()
    # The reporter's 0 ends the graph and parks the arms, which killing one node must not do.
    return 128 + signal.SIGTERM if received == [signal.SIGTERM] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
