"""`kemo serve`: a policy over openpi's websocket protocol."""

import argparse
import asyncio
import logging
import signal

from kemo_ros.cli import arguments
from kemo_ros.cli.main import Result
from kemo_ros.errors import KemoError
from kemo_ros.serving.address import PORT
from kemo_ros.serving.keys import KEY_VARIABLE, api_key

_log = logging.getLogger(__name__)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"'{text}' is not a port from 0 to 65535")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", type=arguments.path, help="a folder or hub name (default: the shipped one)"
    )
    parser.add_argument("--robot", type=arguments.path, help="names the joints of a plain LeRobot checkpoint")
    parser.add_argument(
        "--host", default="127.0.0.1", help=f"default: %(default)s; any other needs a key in {KEY_VARIABLE}"
    )
    parser.add_argument("--port", type=_port, default=PORT, help="default: %(default)s; 0 picks a free one")
    arguments.add_delay(parser)
    arguments.add_engine(parser)


def run(args: argparse.Namespace) -> Result:
    from kemo_ros.robot import Robot
    from kemo_ros.runtime.bundle import Bundle, shipped_model
    from kemo_ros.runtime.policy import load_policy
    from kemo_ros.serving.metadata import Metadata
    from kemo_ros.serving.server import Server, bind

    key = api_key()
    with bind(args.host, args.port, key) as listener:
        robot = Robot.load(args.robot) if args.robot else None
        bundle = Bundle.load(args.model or shipped_model(), robot)
        if bundle.plain and not robot:
            raise KemoError(
                f"{args.model} does not say which robot it drives, so give its robot file (--robot)"
            )
        if robot:
            bundle.check_fits(robot)
        policy = load_policy(bundle, args.engine)
        server = Server(policy, Metadata.of_bundle(bundle), key, args.delay)
        host, port = listener.getsockname()[:2]
        url = f"ws://[{host}]:{port}" if ":" in host else f"ws://{host}:{port}"
        model = f"{args.model or 'the shipped model'}, memory {bundle.manifest.memory.name}"
        news = f"serving {model}, on {policy.engine_name}, at {url}{' (API key required)' if key else ''}"

        async def serve() -> None:
            stop = asyncio.Event()
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
            await server.run(listener, lambda: _log.info("%s", news), stop)

        asyncio.run(serve())
    return Result(f"answered {server.requests} requests", {"requests": server.requests})
