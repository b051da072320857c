"""`python -m kemo_ros` is the `kemo` command."""

import sys

from kemo_ros.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
