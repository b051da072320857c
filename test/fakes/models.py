import json
import shutil

from kemo_ros.runtime.bundle import DEFAULT_MEMORY, shipped_model

COVER = "cover the blocks from left to right, then uncover them from right to left"


def model_for(robot_name, folder, memory=DEFAULT_MEMORY, **identities):
    """The shipped weights under another robot's name: its motion is nonsense there, but it is motion."""
    shutil.copytree(shipped_model(memory), folder)
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["provenance"]["instructions"] = [COVER]  # so that it need not be given one
    manifest["detector"]["watch_scene"] = False
    (folder / "manifest.json").write_text(
        json.dumps(manifest | {"robot": robot_name, "identities": identities})
    )
    return folder
