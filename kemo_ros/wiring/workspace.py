"""The arms' geometry, and the obstacles that commands stay out of."""

from kemo_ros.settings import Settings


class Workspace(Settings):
    pass
