"""Strict, immutable settings, read from YAML or JSON with errors that name the file and key."""

import json
import re
from pathlib import Path
from typing import Any, ClassVar, Self

import pydantic
import yaml

from kemo_ros.errors import FileError, unknown

_MAX_YAML_BYTES = 2**18
_MAX_JSON_BYTES = 2**24  # a manifest lists every instruction that its model was trained on
_MAX_DEPTH = 32
_MAX_VALUES = 100_000  # with aliases written out
_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    """Leaves all but plain integers and nulls as text, for each field to read as its own type.

    YAML's own guesses make the serial 0123 into 83, the name `no` into False and 1:30 into 90.
    """

    yaml_implicit_resolvers: ClassVar[dict] = {}  # type: ignore[misc]

    def __init__(self, stream: bytes) -> None:
        super().__init__(stream)
        self._depth = 0
        self._values: dict[yaml.Node, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        mark = self.peek_event().start_mark
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"nested more than {_MAX_DEPTH} deep", problem_mark=mark)
        is_alias = self.check_event(yaml.AliasEvent)
        node = super().compose_node(parent, index)
        assert node is not None
        self._depth -= 1
        if not is_alias:
            self._values[node] = 1 + sum(self._values[child] for child in _children(node))
        # An alias inside its own anchor has no count yet, and never ends.
        if node not in self._values or self._values[node] > _MAX_VALUES:
            raise yaml.MarkedYAMLError(problem=f"expands past {_MAX_VALUES} values", problem_mark=mark)
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        # PyYAML keeps the last of two equal keys, which would silently drop a limit.
        node, seen = super().compose_mapping_node(anchor), set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"key {key.value!r} is given twice", problem_mark=key.start_mark
                )
            seen.add(key.value)
        return node


for _kind, _pattern in {
    "int": r"[-+]?(0|[1-9][0-9]{0,17}|0x[0-9a-fA-F]{1,16})$",
    "null": r"(~|null|Null|NULL|)$",
    "merge": r"<<$",
}.items():
    _Loader.add_implicit_resolver(_TAG + _kind, re.compile(_pattern), None)


def _children(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [child for pair in node.value for child in pair]
    return node.value if isinstance(node, yaml.SequenceNode) else []


def _parse(path: Path) -> Any:
    is_json = path.suffix == ".json"
    most_bytes = _MAX_JSON_BYTES if is_json else _MAX_YAML_BYTES
    try:
        with path.open("rb") as file:
            content = file.read(most_bytes + 1)
        if len(content) > most_bytes:
            raise FileError(path, f"is larger than {most_bytes // 1024} KiB")
        return json.loads(content) if is_json else yaml.load(content, _Loader)
    except OSError as error:
        raise FileError(path, error.strerror) from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, (error.context, error.problem)))
        if "\N{NO-BREAK SPACE}".encode() in content:
            cause += "; the file has no-break spaces, which YAML does not count as spaces"
        raise FileError(path, f"line {line}: {cause}") from error
    except json.JSONDecodeError as error:
        raise FileError(path, f"line {error.lineno}: {error.msg}") from error
    except (yaml.YAMLError, UnicodeDecodeError) as error:
        raise FileError(path, "is not UTF-8 text") from error
    except RecursionError as error:
        raise FileError(path, "is nested too deeply") from error
    except ValueError as error:
        raise FileError(path, error) from error


class Settings(pydantic.BaseModel):
    """Base of every file we define: unknown keys and non-finite numbers are errors."""

    model_config = pydantic.ConfigDict(
        frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict | cls):
            raise ValueError(f"expected 'key: value' entries, with the keys {', '.join(cls.model_fields)}")
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown("key", str(key), cls.model_fields))
        if isinstance(values, dict) and values.get("format_version") == "1":  # typed in quotes
            return values | {"format_version": 1}
        return values

    @classmethod
    def read(cls, path: Path) -> Self:
        """Load and validate a YAML or JSON file."""
        try:
            return cls.model_validate(_parse(path))
        except pydantic.ValidationError as error:
            raise FileError(path, describe(error)) from error


def describe(error: pydantic.ValidationError) -> str:
    """The first problem, as `key.path: cause`."""
    first = error.errors()[0]
    kind, given, context = first["type"], first["input"], first.get("ctx", {})
    if kind == "literal_error" and (choices := _quoted(context["expected"])):
        cause = unknown("value", str(given), choices)
    elif kind == "literal_error" or kind.endswith("_parsing"):
        cause = f"{first['msg'].partition(', unable')[0]}, not {given!r:.60}"
    else:
        cause = first["msg"].removeprefix("Value error, ").replace("valid tuple", "list")
    where = ".".join(map(str, first["loc"]))
    return f"{where}: {cause}" if where else cause


def _quoted(text: str) -> list[str]:
    """pydantic gives the valid choices only as prose."""
    return re.findall(r"'([^']*)'", text)
