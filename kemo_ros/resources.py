"""Where the shipped robot files, presets and models are."""

from pathlib import Path

_PACKAGE = Path(__file__).parent

# Holds config/ and models/. A build puts them in the package; a source tree has them beside it.
SHARE = _PACKAGE / "share" if (_PACKAGE / "share").is_dir() else _PACKAGE.parent
