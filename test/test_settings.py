import json
from typing import Annotated, Literal

import pytest
from pydantic import Field

from kemo_ros.errors import FileError
from kemo_ros.settings import Settings


class Servo(Settings):
    driver: Literal["dynamixel"]
    baud_rate: int = 57600


class Motor(Settings):
    driver: Literal["damiao"]


class Rig(Settings):
    name: str = ""
    gain: float = 1.0
    count: int = 0
    mirrored: bool = False
    unit: Literal["radians", "metres"] = "radians"
    parts: tuple[Annotated[Servo | Motor, Field(discriminator="driver")], ...] = ()


@pytest.fixture
def read(tmp_path):
    def read(content, name="rig.yaml"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return Rig.read(tmp_path / name)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["rig.yaml", "rig.json"])
def test_files_as_editors_save_them(read, encoding, name):
    text = '{\r\n  "name": "Zoë",\r\n  "gain": 1e-3\r\n}'
    assert read(text.encode(encoding), name) == Rig(name="Zoë", gain=0.001)


def test_json_survives_tabs_and_escapes(read):
    assert read(json.dumps({"name": "🦾"}, indent="\t"), "rig.json").name == "🦾"


@pytest.mark.parametrize(
    "text", ["012345670123", "123456789012", "1.10", "12e34", "no", "1:30", "2027-13-45"]
)
def test_unquoted_text_stays_as_typed(read, text):
    assert read(f"name: {text}").name == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gain: 1e-3", {"gain": 0.001}),
        ("gain: -.5", {"gain": -0.5}),
        ("count: 010", {"count": 10}),
        ("count: 0x10", {"count": 16}),
        ("count: 20_000", {"count": 20000}),
        ("mirrored: true", {"mirrored": True}),
        ("mirrored: No", {"mirrored": False}),
    ],
)
def test_values_take_their_fields_type(read, text, expected):
    assert read(text) == Rig(**expected)


def test_anchors_and_merges_work(read):
    rig = read("parts: [&a {driver: dynamixel, baud_rate: 1}, &b {<<: *a, baud_rate: 2}, {<<: *b}, *a]")
    assert [part.baud_rate for part in rig.parts] == [1, 2, 2, 1]


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
MISTAKES = {
    "unknown key 'gian'; did you mean 'gain'?": "gian: 1",
    "unknown key 'a\\nb'; choose from count, gain": '"a\\nb": 1',
    "parts.1.dynamixel: unknown key 'baudrate'; did you mean 'baud_rate'?": (
        "parts: [{driver: damiao}, {driver: dynamixel, baudrate: 1}]"
    ),
    "parts: Input should be a list": "parts: 3",
    "unit: unknown value 'meters'; did you mean 'metres'?": "unit: meters",
    "gain: Input should be a valid number, not '0,5'": "gain: 0,5",
    "gain: Input should be a valid number, not 'yes'": "gain: yes",
    "gain: Input should be a finite number": "gain: inf",
    "count: Input should be a valid integer, not '1:30'": "count: 1:30",
    "line 2: key 'gain' is given twice": "gain: 1\ngain: 2",
    "line 2: while scanning for the next token, found character '\\t'": "parts:\n\t- 1",
    "no-break spaces": "name:\xa0rig\ngain: 1",
    "could not determine a constructor": "name: !!python/name:os.getcwd",
    "expected 'key: value' entries": "",
    "is not UTF-8 text": "name: Zoë".encode("latin-1"),
    "is larger than 256 KiB": "#" * 300_000,
    "nested more than 32 deep": "[" * 100_000,
    "line 16: expands past 100000 values": ALIAS_BOMB,
    "line 1: expands past": "parts: &a [*a]",
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_is_one_line_naming_file_and_cause(read, cause):
    with pytest.raises(FileError, match=r"^\S*rig\.yaml: .*\Z") as refusal:
        read(MISTAKES[cause])
    assert cause in str(refusal.value)


def test_deep_json_is_refused(read):
    with pytest.raises(FileError, match="nested too deeply"):
        read("[" * 100_000, "rig.json")


def test_a_missing_file_or_a_folder_is_named(tmp_path):
    with pytest.raises(FileError, match=r"rig\.yaml: No such file"):
        Rig.read(tmp_path / "rig.yaml")
    with pytest.raises(FileError, match="Is a directory"):
        Rig.read(tmp_path)
