import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from fakes.episodes import read_back
from huggingface_hub import constants

from kemo_ros.errors import KemoError
from kemo_ros.nodes.options import Options

COMMIT = "a" * 40


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_LEROBOT_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    return tmp_path / "home"


@pytest.fixture
def hub(recorded):
    """Serves lab/cups at the tag v3.0 only; its other revisions are listed, but cannot be fetched."""
    root = recorded(1, 2)
    files = {str(it.relative_to(root)): it.read_bytes() for it in root.rglob("*") if it.is_file()}
    refs = [{"name": name, "ref": name, "targetCommit": COMMIT} for name in ("main", "v2.1", "v3.0")]
    tree = [{"type": "file", "path": name, "size": len(it), "oid": COMMIT} for name, it in files.items()]
    api = {
        "refs": {"branches": refs[:1], "tags": refs[1:], "converts": []},
        "revision/v3.0": {"id": "lab/cups", "sha": COMMIT, "siblings": [{"rfilename": it} for it in files]},
        f"tree/{COMMIT}": tree,
    }
    pages = {f"/api/datasets/lab/cups/{name}": json.dumps(it).encode() for name, it in api.items()}
    pages |= {f"/datasets/lab/cups/resolve/{COMMIT}/{name}": it for name, it in files.items()}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            page = pages.get(unquote(urlparse(self.path).path))
            self.send_response(404 if page is None else 200)
            self.send_header(*("X-Error-Code", "RepoNotFound") if page is None else ("X-Repo-Commit", COMMIT))
            self.send_header("ETag", hashlib.sha1(page or b"").hexdigest())
            self.send_header("Content-Length", str(len(page or b"")))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(page or b"")

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_name_is_downloaded_at_its_newest_version_tag_and_then_works_offline(hub, home, tmp_path):
    def check(name):
        variables = {key: it for key, it in os.environ.items() if not key.lower().endswith("_proxy")}
        variables |= {"HF_ENDPOINT": hub, "HF_HUB_OFFLINE": "0", "HF_HOME": str(tmp_path / "hf")}
        command = [Path(sys.executable).with_name("kemo"), "data", "check", name]
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    result = check("lab/cups")
    assert result.stdout == "2 episodes, 18 frames; no problems\n", result.stderr
    assert "no such folder here, and no such dataset on the hub" in check("lab/cusp").stderr
    assert (home / "hub/datasets--lab--cups/refs/v3.0").read_text() == COMMIT
    assert read_back(Path("lab/cups")) == [1, 2]


def test_lerobots_own_folder_is_used_unless_the_path_exists(data, recorded, home, out):
    recorded(1, name="home/lab/cups")
    assert Options.parse({"dataset": "lab/cups"}).dataset == home / "lab/cups"
    data.convert("lab/cups", out)
    assert read_back(out) == [1]
    recorded(2, name="lab/cups")
    assert read_back(Path("lab/cups")) == [2]


def test_a_mistyped_path_is_called_one(data, recorded):
    recorded(1, name="demos/cups")
    assert "demos/cusp: does not exist; did you mean 'demos/cups'?" in data.refusal("check", "demos/cusp")
    assert "dmos/cups: does not exist: no such folder here" in data.refusal("check", "dmos/cups")
    with pytest.raises(KemoError, match="does not exist"):
        Options.parse({"dataset": "dmos/cups"})
