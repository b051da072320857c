import sys

import numpy as np
import pytest
import torch

from kemo_ros.errors import KemoError
from kemo_ros.memory.method import MemoryChoice
from kemo_ros.policy.compact.instruction import instruction_features
from kemo_ros.policy.compact.model import CompactPolicy
from kemo_ros.runtime.bundle import ENCODER_GRAPH, POLICY_GRAPH, WEIGHTS, Bundle
from kemo_ros.runtime.compact import NOISE_SCALE
from kemo_ros.runtime.policy import Observation, load_policy
from kemo_ros.training.export import export_bundle, half_weights

DECIDED_BY_EXPORT = {"format_version", "policy", "image_px", "token_width", "visual_filter", "sha256"}


@pytest.mark.parametrize("name", ["kemo", "auto"])
def test_the_graphs_compute_what_torch_does(tiny, tmp_path, name):
    torch.manual_seed(0)
    settings = {"poses": {"centre": [0] * 14, "scales": [1] * 14}} if name == "auto" else {}
    rng, memory = np.random.default_rng(0), MemoryChoice(name=name, settings=settings)
    known = ("pick", "place") if name == "auto" else ()
    fields = {key: value for key, value in Bundle.load(tiny.model).manifest if key not in DECIDED_BY_EXPORT}
    model = CompactPolicy(memory.reader(64, 3), cameras=3, joints=14, rows=24, instructed=bool(known)).eval()
    with torch.no_grad():  # away from the zeros and ones that would hide a swapped weight
        for tensor in model.state_dict().values():
            tensor.add_(0.03 * torch.randn_like(tensor) if tensor.is_floating_point() else 0)
    writer = memory.method().writer(lambda tokens: tokens, cameras=3, width=64)
    export_bundle(model, tmp_path, **fields | {"memory": memory, "known_instructions": known})
    model.load_state_dict(half_weights(model))
    policy, normalisation = load_policy(Bundle.load(tmp_path), "onnxruntime-cpu"), fields["normalisation"]

    for keyframe in range(3):
        images, joints = rng.integers(256, size=(3, 96, 96, 3), dtype=np.uint8), rng.uniform(size=14)
        plan = policy.plan(
            Observation(joints, images, "Place!"), writer.recall, np.random.default_rng(keyframe)
        )
        noise = torch.tensor(np.random.default_rng(keyframe).standard_normal((1, 24, 14), np.float32))
        arrays = {key: torch.tensor(array)[None] for key, array in writer.recall.arrays.items()}
        with torch.no_grad():
            tokens = model.encoder(torch.tensor(images))
            told = torch.tensor(instruction_features("place"))[None] if known else None
            state = torch.tensor(normalisation.joints(joints))[None]
            actions = model.plan(tokens[None], state, arrays, NOISE_SCALE * noise, None, told)["actions"]
            explained = model.reader.explain(tokens[None], arrays)
        np.testing.assert_allclose(policy.encoder.tokens(images), tokens, atol=1e-4)
        np.testing.assert_allclose(policy.encoder.embedding(images[:1]), tokens[:1].mean(1), atol=1e-4)
        np.testing.assert_allclose(
            plan.positions, normalisation.positions(actions[0].numpy(), joints), atol=1e-4
        )
        np.testing.assert_allclose(plan.attention, explained["attention"][0, :keyframe], atol=1e-4)
        assert plan.gate == pytest.approx(explained["gate"].item(), abs=1e-4)
        writer.add(keyframe, tokens.numpy(), joints)
    if known:
        with pytest.raises(
            KemoError, match="not trained on the instruction 'pour'; it knows 'pick', 'place'"
        ):
            policy.plan(Observation(joints, images, "pour"), writer.recall, rng)


def test_graphs_hold_no_weights_and_no_paths_of_this_computer(tiny):
    graphs = b"".join((tiny.model / name).read_bytes() for name in (ENCODER_GRAPH, POLICY_GRAPH))
    assert len(graphs) < (tiny.model / WEIGHTS).stat().st_size / 50
    assert sys.prefix.encode() not in graphs
    assert b".py" not in graphs
