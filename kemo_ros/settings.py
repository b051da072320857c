"""Strict, immutable settings, read from YAML or JSON with errors that name the file and key."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any, Self

import pydantic
import yaml

from kemo_ros.errors import FileError, unknown


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        # PyYAML keeps the last of two equal keys, which would silently drop a limit.
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"key '{key.value}' is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


class Settings(pydantic.BaseModel):
    """Base of every file we define: unknown keys and non-finite numbers are errors."""

    model_config = pydantic.ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown("key", str(key), cls.model_fields))
        return values

    @classmethod
    def read(cls, path: Path) -> Self:
        """Load and validate a YAML or JSON file."""
        try:
            return cls.model_validate(yaml.load(path.read_bytes(), _Loader))
        except OSError as error:
            raise FileError(path, error.strerror) from error
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise FileError(path, f"line {line}: {error.problem}") from error
        except yaml.YAMLError as error:
            raise FileError(path, "not UTF-8 text") from error
        except pydantic.ValidationError as error:
            raise FileError(path, describe(error)) from error


def describe(error: pydantic.ValidationError) -> str:
    """The first problem, as `key.path: cause`."""
    first = error.errors()[0]
    cause = first["msg"].removeprefix("Value error, ")
    where = ".".join(map(str, first["loc"]))
    return f"{where}: {cause}" if where else cause
