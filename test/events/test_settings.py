import json

import pytest
from fakes.demonstrations import NAMES, pick_and_place

from kemo_ros.errors import FileError
from kemo_ros.events.calibration import calibrate
from kemo_ros.events.settings import Calibrated, DetectorChoice, DetectorSettings
from kemo_ros.settings import Settings

AUTO = calibrate([pick_and_place()[0]], [], NAMES, 30)


class Stored(Settings):
    detector: Calibrated


class Chosen(Settings):
    detector: DetectorChoice


def read(model, tmp_path, value):
    (tmp_path / "file").write_text(json.dumps({"detector": value}))
    return model.read(tmp_path / "file").detector


def test_a_calibration_survives_its_file(tmp_path):
    assert read(Stored, tmp_path, Stored(detector=AUTO).model_dump()["detector"]) == AUTO


def test_settings_without_a_name_are_the_papers(tmp_path):
    for model in (Stored, Chosen):
        assert read(model, tmp_path, {"window_s": 2}) == DetectorSettings(window_s=2)
    assert [read(Chosen, tmp_path, name) for name in ("auto", "paper")] == ["auto", "paper"]


@pytest.mark.parametrize(
    ("model", "value", "cause"),
    [
        (Chosen, "papre", "detector: unknown detector 'papre'; did you mean 'paper'"),
        (Chosen, {"windows_s": 1}, "detector: unknown key 'windows_s'"),
        (Chosen, {"peak_s": 0}, "detector.peak_s: Input should be greater than 0"),
        (
            Stored,
            AUTO.model_dump() | {"scales": [1]},
            "detector: its lists do not all describe the same 1 joints",
        ),
    ],
)
def test_a_mistake_is_named(tmp_path, model, value, cause):
    with pytest.raises(FileError, match=cause):
        read(model, tmp_path, value)
