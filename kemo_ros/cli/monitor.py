"""kemo monitor: the rqt plugin's widget, in a window of its own."""

import argparse
import os
import signal

from kemo_ros.cli.main import Result
from kemo_ros.errors import KemoError, needs_extra
from kemo_ros.monitor.arguments import add_namespace
from kemo_ros.nodes.environment import node_environment, prepare_ros


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_namespace(parser)
    parser.add_argument("--network", action="store_true", help="reach other computers, unauthenticated")


def run(args: argparse.Namespace) -> Result:
    os.environ |= node_environment(args.network)
    prepare_ros()
    try:
        with needs_extra("monitor"):
            from qtpy.QtWidgets import QApplication
    except ImportError as error:
        raise KemoError(f"Qt does not load: {error} (docs/monitor.md lists what it needs)") from error
    # Qt would abort.
    if not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise KemoError("there is no display; run this on a desktop, or through ssh -X")
    from kemo_ros.monitor.widget import Monitor

    application = QApplication(["kemo monitor"])
    monitor = Monitor(args.namespace)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: application.exit(128 + number))
    monitor.resize(monitor.sizeHint().boundedTo(monitor.screen().availableSize()))
    monitor.show()
    exit_code = application.exec()
    monitor.shutdown()
    return Result("", exit_code=exit_code)
