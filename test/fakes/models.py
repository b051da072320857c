import json
import shutil

from kemo_ros.runtime.bundle import shipped_model


def model_for(robot_name, folder, **identities):
    """The shipped weights under another robot's name: its motion is nonsense there, but it is motion."""
    shutil.copytree(shipped_model(), folder)
    manifest = json.loads((folder / "manifest.json").read_text())
    del manifest["provenance"]["instructions"][1:]  # so that a real robot need not be given one
    (folder / "manifest.json").write_text(
        json.dumps(manifest | {"robot": robot_name, "identities": identities})
    )
    return folder
