import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from kemo_ros.errors import KemoError
from kemo_ros.files import cache_dir
from kemo_ros.runtime.dinov2 import MODEL, load_dinov2


def test_the_compiled_graph_matches_transformers_and_then_needs_no_torch(tmp_path, monkeypatch):
    import torch
    from huggingface_hub import constants, hf_hub_download
    from transformers import Dinov2Model

    monkeypatch.setenv("HF_HUB_CACHE", constants.HF_HUB_CACHE)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    images = np.random.default_rng(0).integers(0, 256, (3, 16, 16, 3), np.uint8).repeat(14, 1).repeat(14, 2)
    preprocessing = json.loads(Path(hf_hub_download(MODEL, "preprocessor_config.json")).read_bytes())
    pixels = (images * preprocessing["rescale_factor"] - preprocessing["image_mean"]) / preprocessing[
        "image_std"
    ]
    with torch.no_grad():
        expected = Dinov2Model.from_pretrained(MODEL)(torch.tensor(pixels).float().permute(0, 3, 1, 2))

    encoder = load_dinov2("onnxruntime-cpu")
    np.testing.assert_allclose(encoder.tokens(images), expected.last_hidden_state[:, 1:], atol=5e-3)
    np.testing.assert_allclose(encoder.embedding(images[:1]), expected.pooler_output[:1], atol=5e-3)

    code = (
        "import sys, kemo_ros.runtime.dinov2 as d; d.load_dinov2('onnxruntime-cpu').warm(1);"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert len(list(cache_dir().iterdir())) == 1


def test_a_missing_extra_is_named_and_nothing_is_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delitem(sys.modules, "kemo_ros.runtime.dinov2_module", raising=False)
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(KemoError, match=r"--no-vision.*'train' extra"):
        load_dinov2()
    assert not list(tmp_path.rglob("*.onnx*"))
