import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kemo_ros.step import JOINTS, StepSampler

MS = 1_000_000
START_NS = 5000 * MS


def stream(name, rate_hz, seconds, phase_ms=0.0, jitter_ms=0.0, seed=0):
    times_ms = np.arange(-0.2 * rate_hz, seconds * rate_hz) * 1000 / rate_hz + phase_ms
    times_ms += np.random.default_rng(seed).uniform(-jitter_ms, jitter_ms, len(times_ms))
    return [(name, START_NS + round(ms * MS), np.array(index)) for index, ms in enumerate(times_ms)]


def sample(samples, cameras=("top",), start_after=0):
    sampler, steps = StepSampler([JOINTS, *cameras], 30), []
    for count, (name, stamp_ns, value) in enumerate(samples):
        if count == start_after:
            steps += sampler.start(START_NS)
        steps += sampler.add(name, stamp_ns, value)
    return steps


def by_stamp(*streams):
    return sorted((item for items in streams for item in items), key=lambda item: item[1])


def choices(steps):
    return [(step.index, int(step.joints), int(step.images[0])) for step in steps]


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.floats(0, 400), st.floats(0, 400), st.integers(0, 200))
def test_steps_depend_on_stamps_and_not_on_arrival(joint_delay_ms, camera_delay_ms, start_after):
    samples = by_stamp(stream(JOINTS, 240, 3, 1), stream("top", 30, 3, 9, jitter_ms=4))
    delays_ms = {JOINTS: joint_delay_ms, "top": camera_delay_ms}
    delayed = sorted(samples, key=lambda item: item[1] + delays_ms[item[0]] * MS)
    assert choices(sample(delayed, start_after=start_after)) == choices(sample(samples))


@pytest.mark.parametrize("phase_ms", np.arange(0, 34, 3))
def test_a_jittery_camera_loses_no_frame_at_any_phase(phase_ms):
    steps = sample(by_stamp(stream(JOINTS, 240, 10), stream("top", 30, 10, phase_ms, jitter_ms=3)))
    jumps = np.diff([int(step.images[0]) for step in steps])
    assert len(steps) >= 298
    assert (jumps[30:] == 1).all()
    assert (jumps > 0).all()


def test_joints_are_the_first_at_or_after_the_step():
    for step in sample(by_stamp(stream(JOINTS, 200, 1, 2), stream("top", 30, 1))):
        assert -0.5 * MS <= step.samples[JOINTS].stamp_ns - step.stamp_ns < 5 * MS


def test_a_silent_camera_is_repeated_with_its_old_stamp_while_the_joints_go_on():
    frames = [item for item in stream("top", 30, 8) if not 1000 * MS < item[1] - START_NS < 6000 * MS]
    steps = sample(by_stamp(stream(JOINTS, 240, 8), frames))
    assert [step.index for step in steps] == list(range(240))
    assert {step.frames[0].stamp_ns for step in steps[30:180]} == {START_NS + 1000 * MS}
    assert steps[120].oldest_s == pytest.approx(3.0)
    assert steps[180].oldest_s == pytest.approx(0.0, abs=1e-6)
    assert all(abs(step.samples[JOINTS].stamp_ns - step.stamp_ns) < MS for step in steps)


def test_repeated_and_late_samples_change_nothing():
    samples = by_stamp(stream(JOINTS, 60, 2), stream("top", 30, 2))
    noisy = [item for index, one in enumerate(samples) for item in (one, one, samples[index // 2])]
    assert choices(sample(noisy)) == choices(sample(samples))


@pytest.mark.parametrize("phase_ms", range(0, 33, 4))
def test_steps_take_the_nearest_frames_of_a_steady_camera(phase_ms):
    steps = sample(by_stamp(stream(JOINTS, 200, 1), stream("top", 30, 1, phase_ms)))
    assert max(abs(step.frames[0].stamp_ns - step.stamp_ns) for step in steps) <= 1000 / 60 * MS
