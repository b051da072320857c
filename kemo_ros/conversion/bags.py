"""ROS 2 bags, an episode each."""

import functools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from kemo_ros.conversion.bag_reader import Stream, image_of, messages, scan, topic_types
from kemo_ros.conversion.recorded import describe, recorded_piece, size_px
from kemo_ros.conversion.sampling import choose, usual_rate_hz
from kemo_ros.conversion.source import Description, Hints, Job, Piece, Source
from kemo_ros.conversion.topics import Topics, choose_topics
from kemo_ros.data.layout import ACTION, CAPTURE_TIME, STATE
from kemo_ros.data.schema import Schema
from kemo_ros.data.timing import summarise
from kemo_ros.data.writer import MAX_EPISODE_S
from kemo_ros.errors import FileError, KemoError
from kemo_ros.robot import by_name
from kemo_ros.step import NS_PER_S

_MAX_RATE_WITHOUT_CAMERAS_HZ = 50
_LONGEST_SIMULATION_NS = 10**15  # later stamps are wall time
_NOTABLE_NS = NS_PER_S // 2  # a gap or a cut this long is named


class Bags:
    """The first bag sets the topics, the rate and the order of the joints for all."""

    def __init__(self, first: Path, hints: Hints) -> None:
        types = topic_types(first)
        try:
            self._topics = topics = choose_topics(types, hints)
            streams = scan(first, topics)
            joints, actions, cameras = _split(streams, topics)
            _fill_stamps(streams, joints[0])
            names, commanded = _names(joints), _names(actions or joints)
            rates_hz = [usual_rate_hz(it.stamps_ns) for it in cameras.values() or joints]
            slowest_hz = min(rates_hz) if cameras else min(*rates_hz, _MAX_RATE_WITHOUT_CAMERAS_HZ)
            schema = Schema(
                "unknown",
                hints.rate_hz or max(1, round(slowest_hz)),
                names,
                names if set(names) == set(commanded) else commanded,
                {name: size_px(stream.values[0]) for name, stream in cameras.items()},
                capture_times=True,
            )
        except FileError:
            raise
        except KemoError as error:
            raise FileError(first, error) from error
        self._description = describe(schema, {})
        self._notes = list(_choices(topics, types, schema.rate_hz))

    def source(self, path: Path, instruction: str) -> Source:
        job = Job(str(path), functools.partial(_piece, path, self._topics, instruction))
        return Source(path, self._description, [job], self._notes)


def _choices(topics: Topics, types: Mapping[str, str], rate_hz: float) -> Iterator[str]:
    roles = {"joints": topics.joints, "actions": topics.actions}
    roles |= {f"camera '{name}'": [topic] for name, topic in topics.cameras.items()}
    used = "; ".join(f"{role} from {', '.join(names)}" for role, names in roles.items() if names)
    yield f"sampled at {rate_hz:g} Hz: {used}"
    if not topics.actions:
        yield "no topic holds commands, so each action is the next step's joints; --actions names one"
    if unused := sorted(types.keys() - set(topics.all) - {"/rosout", "/parameter_events"}):
        yield f"these topics are left out: {', '.join(unused)}"


def _split(streams: list[Stream], topics: Topics) -> tuple[list[Stream], list[Stream], dict[str, Stream]]:
    by_topic = {stream.topic: stream for stream in streams}
    joints, actions = ([it for it in streams if it.topic in own] for own in (topics.joints, topics.actions))
    return joints, actions, {name: by_topic[topic] for name, topic in topics.cameras.items()}


def _names(streams: Sequence[Stream]) -> tuple[str, ...]:
    """Two arms often use the same names, and are then told apart by their topics' namespaces."""
    counts = Counter(name for stream in streams for name in stream.names)
    names = tuple(
        f"{stream.topic.strip('/').rsplit('/', 1)[0]}/{name}" if counts[name] > 1 else name
        for stream in streams
        for name in stream.names
    )
    for name, count in Counter(names).items():
        if count > 1:
            raise KemoError(f"the joint '{name}' comes in {count} different sets of joints")
    return names


def _fill_stamps(streams: Sequence[Stream], joints: Stream) -> list[str]:
    """Where a message has no stamp, use its time of receipt, on the clock of the joints' stamps."""
    delays_ns = [it - stamp for stamp, it in zip(joints.stamps_ns, joints.received_ns, strict=True) if stamp]
    delay_ns, notes = sorted(delays_ns)[len(delays_ns) // 2] if delays_ns else 0, []
    for stream in streams:
        simulated = 0 < max(stream.stamps_ns) <= _LONGEST_SIMULATION_NS  # its clock really starts at zero
        if not all(stream.stamps_ns[1:] if simulated else stream.stamps_ns):
            pairs = zip(stream.stamps_ns, stream.received_ns, strict=True)
            stream.stamps_ns = [stamp_ns or max(0, received_ns - delay_ns) for stamp_ns, received_ns in pairs]
            notes.append(f"{stream.topic} lacks header stamps, so its times of receipt are used")
        if np.diff(stream.stamps_ns).min(initial=0) < -NS_PER_S:
            raise KemoError(f"the stamps of {stream.topic} jump back in time")
    return notes


def _span_ns(streams: Sequence[Stream], sensors: Sequence[Stream]) -> tuple[int, int]:
    """From when every stream has begun until a sensor ends. A command holds until the next."""
    last, first = (
        max(streams, key=lambda it: min(it.stamps_ns)),
        min(sensors, key=lambda it: max(it.stamps_ns)),
    )
    start_ns, end_ns = min(last.stamps_ns), max(first.stamps_ns)
    if end_ns <= start_ns:
        raise KemoError(f"by their header stamps, {first.topic} ends before {last.topic} begins")
    for stream in streams:
        if max(stream.stamps_ns) < start_ns - MAX_EPISODE_S * NS_PER_S:
            raise KemoError(f"{stream.topic} and {last.topic} are stamped by different clocks")
    if end_ns - start_ns > MAX_EPISODE_S * NS_PER_S:
        raise KemoError(f"it lasts {(end_ns - start_ns) / NS_PER_S:.0f} s; the limit is {MAX_EPISODE_S} s")
    return start_ns, end_ns


def _gaps(joints: Sequence[Stream], start_ns: int, end_ns: int) -> Iterator[str]:
    stamps_ns = joints[0].stamps_ns
    for end, cut_ns in (("start", start_ns - min(stamps_ns)), ("end", max(stamps_ns) - end_ns)):
        if cut_ns > _NOTABLE_NS:
            yield f"{cut_ns / NS_PER_S:.1f} s are cut from the {end}, where a topic is silent"
    for stream in joints:
        if (gap_ns := np.diff(stream.stamps_ns).max(initial=0)) > _NOTABLE_NS:
            yield f"{stream.topic} is silent for {gap_ns / NS_PER_S:.1f} s, and its last values are repeated"


def _piece(path: Path, topics: Topics, instruction: str, result: Description, drafts: Path) -> Piece:
    streams, rate_hz = scan(path, topics), result.rate_hz
    joints, actions, cameras = _split(streams, topics)
    notes = _fill_stamps(streams, joints[0])
    start_ns, end_ns = _span_ns(streams, [*joints, *cameras.values()])
    steps = int((end_ns - start_ns + 1000) * rate_hz / NS_PER_S) + 1  # stamps on the grid are rounded
    picks = {id(it): choose(it.stamps_ns, not it.names, start_ns, steps, rate_hz) for it in streams}

    def column(parts: Sequence[Stream], key: str) -> np.ndarray:
        values = np.hstack([np.array(part.values)[picks[id(part)]] for part in parts])
        names, wanted = _names(parts), result.columns[key]["names"]
        if extra := set(names) - set(wanted):
            raise KemoError(f"it has joints that the first bag lacks: {', '.join(sorted(extra))}")
        return by_name(values, names, wanted)

    columns = {STATE: column(joints, STATE)}
    following = np.minimum(np.arange(steps) + 1, steps - 1)
    columns[ACTION] = column(actions, ACTION) if actions else columns[STATE][following]
    stamps_ns = np.stack([np.array(it.stamps_ns)[picks[id(it)]] for it in (joints[0], *cameras.values())], 1)
    columns[CAPTURE_TIME] = stamps_ns
    notes += _gaps(joints, start_ns, end_ns)
    for name, camera in summarise(0, stamps_ns, list(cameras), rate_hz).cameras.items():
        if camera.dropped_frames:
            notes.append(f"camera '{name}' has no fresh frame at {camera.dropped_frames} of {steps} steps")
    images = _images(path, topics.cameras, {name: picks[id(stream)] for name, stream in cameras.items()})
    return recorded_piece(result, drafts, instruction, columns, images, notes)


def _images(
    path: Path, topics: Mapping[str, str], picks: Mapping[str, np.ndarray]
) -> Iterator[tuple[str, np.ndarray]]:
    """Decodes only the frames picked. One is held back only if it was logged ahead of an earlier one."""
    seen, written = Counter[str](), Counter[str]()
    uses = {name: Counter(positions.tolist()) for name, positions in picks.items()}
    held: dict[tuple[str, int], np.ndarray] = {}
    for topic, _, message in messages(path, topics.values()):
        position = seen[topic]
        seen[topic] += 1
        for name in (name for name in topics if topics[name] == topic and position in uses[name]):
            held[name, position] = image_of(message)
            while written[name] < len(picks[name]) and (name, due := picks[name][written[name]]) in held:
                yield from [(name, held.pop((name, due)))] * uses[name][due]
                written[name] += uses[name][due]
