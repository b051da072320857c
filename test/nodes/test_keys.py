from kemo_ros.control.episode import Episode, Phase
from kemo_ros.nodes.keys import Keys

WAITING, RUNNING = Episode(id=1), Episode(id=1, phase=Phase.RUNNING, start_ns=1)


def test_one_pedal_starts_and_saves_and_holding_it_counts_once():
    keys = Keys(recording=True)
    assert keys.requests("b", WAITING, 0.0) == ["start"]
    assert not any(keys.requests("b", RUNNING, 0.6 + repeat / 30) for repeat in range(90))
    assert keys.requests("b", RUNNING, 10.0) == ["save"]


def test_arrows_are_not_taken_for_escape_and_a_stop_always_counts():
    keys = Keys(recording=True)
    assert keys.requests("\x1b[D\x1b[A\x1bOP", RUNNING, 0.0) == ["redo"]
    assert keys.requests("\x1b\x1bE", RUNNING, 0.0) == ["estop"] * 3
