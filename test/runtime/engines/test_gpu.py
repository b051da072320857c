"""`pytest -m gpu test/runtime/engines`: the real libraries on a real GPU, with no ROS and no downloads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from fakes.models import COVER

from kemo_ros.doctor.engines import examine_engines
from kemo_ros.runtime.bundle import Bundle, shipped_model
from kemo_ros.runtime.engines.accuracy import cosines
from kemo_ros.runtime.engines.catalogue import KINDS
from kemo_ros.runtime.policy import Observation, load_policy

pytestmark = pytest.mark.gpu
ON_GPU = [kind for kind in KINDS.values() if kind.on_gpu]


def require(name):
    if obstacle := KINDS[name].obstacle():
        pytest.skip(obstacle)


@pytest.mark.parametrize(
    ("name", "precision"), [(kind.name, precision) for kind in ON_GPU for precision in kind.precisions]
)
def test_an_encoder_gives_the_modules_tokens_when_built_and_when_cached(request, name, precision):
    require(name)
    if precision not in KINDS[name].load().precisions():
        pytest.skip(f"this GPU has no {precision}")
    vit = request.getfixturevalue("vit")
    for seed in (1, 2):
        encoder, frames = vit.compiled(f"{name}:{precision}", vit.pictures()), vit.pictures(seed, 4)
        with ThreadPoolExecutor(2) as pool:
            for images, tokens in zip(frames, pool.map(encoder.tokens, frames), strict=True):
                assert cosines(tokens, vit.exact(images)).min() > (0.99999 if precision == "fp32" else 0.999)


@pytest.mark.parametrize("name", ["tensorrt", "onnxruntime-cuda"])
def test_the_shipped_policy_plans_what_it_does_on_the_cpu(name):
    require(name)
    bundle = Bundle.load(shipped_model())
    policies = [load_policy(bundle, engine) for engine in (name, "onnxruntime-cpu")]
    for seed in range(3):
        images = np.random.default_rng(seed).integers(0, 256, np.shape(policies[0].blank().images), np.uint8)
        seen = Observation(np.array(bundle.manifest.normalisation.joint_mean), images, COVER)
        ours, expected = (
            policy.plan(seen, policy.writer(np.asarray).recall, np.random.default_rng(seed)).positions
            for policy in policies
        )
        np.testing.assert_allclose(ours, expected, atol=1e-3)


def test_the_doctor_finds_no_fault():
    assert [finding for finding in examine_engines() if finding.next_step] == []
