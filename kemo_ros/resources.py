"""Where the shipped robot files, presets and models are."""

from pathlib import Path

SHARE = Path(__file__).resolve().parent.parent
