"""The monitor inside rqt."""

import argparse
import os
from typing import Any

from rqt_gui_py.plugin import Plugin

from kemo_ros.monitor.arguments import add_namespace


class MonitorPlugin(Plugin):
    def __init__(self, context: Any) -> None:
        super().__init__(context)
        parser = argparse.ArgumentParser(prog="rqt --standalone kemo_ros --args")
        add_namespace(parser)
        args = parser.parse_args(context.argv())
        # rqt sets a name here that qtpy refuses. Without it, qtpy takes the binding already imported.
        os.environ.pop("QT_API", None)
        from kemo_ros.monitor.widget import Monitor

        self._monitor = Monitor(args.namespace)
        context.add_widget(self._monitor)

    def shutdown_plugin(self) -> None:
        self._monitor.shutdown()
