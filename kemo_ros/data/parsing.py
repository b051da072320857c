"""What the readers of other tools' files share."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from kemo_ros.errors import FileError

_PARSER_ERRORS = (
    OSError,
    EOFError,
    ValueError,
    TypeError,
    AttributeError,
    IndexError,
    ArithmeticError,
    RecursionError,
    pa.ArrowException,
    zipfile.BadZipFile,
)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report whatever a malformed file makes its parser raise as an error that names the file."""
    try:
        yield
    except FileNotFoundError as error:
        raise FileError(path, "is missing") from error
    except PermissionError as error:
        raise FileError(path, "cannot be read: permission denied") from error
    except KeyError as error:
        raise FileError(path, f"has no entry {error}") from error
    except _PARSER_ERRORS as error:
        raise FileError(path, "is damaged: " + str(error).partition("\n")[0]) from error


def filled_lines(path: Path) -> list[bytes]:
    return [line for line in path.read_bytes().splitlines() if line.strip()]


def open_table(path: Path) -> pq.ParquetFile:
    """Arrow would take a relative path such as `demos-12:30/a.parquet` for a URI."""
    return pq.ParquetFile(path.absolute())
