"""Fits the auto detector to demonstrations. Everything is a share of a range, so units do not matter."""

from collections.abc import Sequence

import numpy as np

from kemo_ros.events import anatomy
from kemo_ros.events.auto import REACHED, START_UP_S, AutoDetector
from kemo_ros.events.detector import find_events
from kemo_ros.events.motion import Motion
from kemo_ros.events.settings import Arm, AutoSettings, Gripper, to_steps

_NOISE_SIGMAS = 4.0  # between two readings
_LONG_NOISE_SIGMAS = 8.0  # between the highest and lowest readings of a long pause
_STROKE_LIMITS = (0.08, 0.2)  # of the gripper's range
_MIN_STROKE_SHARE = 0.45  # of a short stroke
_MID_STROKE_SHARE = 0.3  # of the median stroke
_MINOR_JOINT_SHARE = 0.1  # of the widest arm joint's range
_RETREAT_SHARE = 0.15  # of the longest reach
_STILL_WITHIN = 0.02  # a policy that waits drifts by about half of this


def calibrate(
    episodes: Sequence[np.ndarray], commands: Sequence[np.ndarray], names: Sequence[str], rate_hz: float
) -> AutoSettings:
    """`episodes` are (frames, joints). `commands` match them column for column, or are empty."""
    start = to_steps(START_UP_S, rate_hz)
    started, commands = ([one[min(start, len(one) - 1) :] for one in group] for group in (episodes, commands))
    followed = anatomy.positions(names, episodes)
    started = [episode * followed for episode in started]
    motion = Motion.measure(started)
    gripping = anatomy.gripper_joints(names, started, commands, motion, rate_hz)
    hands = anatomy.hands(anatomy.in_use(gripping, commands, motion), names, started, motion)
    grippers = [_gripper(hand, started, motion) for hand in hands]
    scales = _scales(motion, gripping, grippers)
    settings = AutoSettings(
        scales=tuple(scales),
        still_within=tuple(np.maximum(_STILL_WITHIN, _LONG_NOISE_SIGMAS * motion.sigmas * scales)),
        grippers=tuple(grippers),
        arms=_arms(anatomy.limbs(names, gripping), gripping, grippers, started, scales, motion),
        watch_scene=True,
    )
    return (
        settings
        if _needs_reaches(settings, episodes, names, rate_hz)
        else settings.model_copy(update={"arms": ()})
    )


def _scales(motion: Motion, gripping: Sequence[int], grippers: Sequence[Gripper]) -> np.ndarray:
    """A joint that barely moves must not be magnified until its drift looks like a reach."""
    widest = np.delete(motion.ranges, gripping).max(initial=0.0)
    scales = np.minimum(motion.scales, 1 / (_MINOR_JOINT_SHARE * widest)) if widest else motion.scales
    used = [joint for gripper in grippers for joint in gripper.joints]
    scales[used] = motion.scales[used]
    return scales


def _gripper(hand: dict[int, float], episodes: Sequence[np.ndarray], motion: Motion) -> Gripper:
    joints = list(hand)
    weights = np.array(list(hand.values())) / motion.ranges[joints].sum()
    sigma = float(np.linalg.norm(weights * motion.sigmas[joints]))
    least, most = (max(limit, _LONG_NOISE_SIGMAS * sigma) for limit in _STROKE_LIMITS)
    strokes = np.array(
        [stroke for episode in episodes for stroke in _strokes(episode[:, joints] @ weights, least)]
    )
    min_strokes, mid_strokes = [], []
    for lengths in (strokes[strokes > 0], -strokes[strokes < 0]):
        # Weighted by length, so that a few tremors more or fewer change nothing.
        known = lengths if len(lengths) else np.ones(1)
        short, median = np.quantile(known, [0.25, 0.5], method="inverted_cdf", weights=known)
        min_strokes.append(min(max(_MIN_STROKE_SHARE * short, least), most))
        mid_strokes.append(max(_MID_STROKE_SHARE * median, min_strokes[-1]))
    return Gripper(
        joints=tuple(joints),
        weights=tuple(weights),
        noise=max(0.02, _NOISE_SIGMAS * sigma),
        min_stroke=(min_strokes[0], min_strokes[1]),
        mid_stroke=(mid_strokes[0], mid_strokes[1]),
    )


def _strokes(signal: np.ndarray, least: float) -> list[float]:
    """The signed length of every swing longer than `least`."""
    strokes: list[float] = []
    low = high = origin = float(signal[0])
    direction = 0
    for value in signal.tolist():
        if direction <= 0 and value - low > least:
            direction, origin, high = 1, low, value
            strokes.append(value - origin)
        elif direction >= 0 and high - value > least:
            direction, origin, low = -1, high, value
            strokes.append(value - origin)
        elif not low <= value <= high:
            low, high = min(low, value), max(high, value)
            if direction:
                strokes[-1] = (high if direction > 0 else low) - origin
    return strokes


def _arms(
    limbs: Sequence[Sequence[int]],
    gripping: Sequence[int],
    grippers: Sequence[Gripper],
    episodes: Sequence[np.ndarray],
    scales: np.ndarray,
    motion: Motion,
) -> tuple[Arm, ...]:
    arms = []
    for limb in limbs:
        joints = [joint for joint in limb if scales[joint] and joint not in gripping]
        # A limb whose every joint is minor only sways with the others.
        if not joints or (motion.ranges * scales)[joints].max() < 0.999:
            continue
        reach = np.quantile(
            [np.linalg.norm(((one - one[0]) * scales)[:, joints], axis=1).max() for one in episodes], 0.75
        )
        sigma = (motion.sigmas * scales)[joints].max()
        min_retreat = max(_RETREAT_SHARE * max(reach, 0.5), _LONG_NOISE_SIGMAS * sigma)
        own = [index for index, gripper in enumerate(grippers) if gripper.joints[0] in limb]
        arms.append(
            Arm(
                joints=tuple(joints),
                grippers=tuple(own or range(len(grippers))),
                noise=max(0.1 * min_retreat, _NOISE_SIGMAS * sigma),
                min_retreat=min_retreat,
            )
        )
    return tuple(arms)


def _needs_reaches(
    settings: AutoSettings, episodes: Sequence[np.ndarray], names: Sequence[str], rate_hz: float
) -> bool:
    """Whether reaches with no gripper stroke are part of the task, and not an operator's odd detour."""
    reaching = only_reaching = 0
    for episode in episodes:
        events = find_events(AutoDetector(settings, rate_hz, names, None), episode)
        reaches = [event.reason == REACHED for event in events if event.accepted]
        reaching += any(reaches)
        only_reaching += any(reaches) and all(reaches)
    return not settings.grippers or reaching > len(episodes) / 2 or only_reaching > len(episodes) / 20
