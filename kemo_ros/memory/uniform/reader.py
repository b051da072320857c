"""KEMO's own reader, so that only the choice of frames differs."""

from kemo_ros.memory.kemo.reader import GatedFusion

READER = GatedFusion
