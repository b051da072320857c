"""Changes to a dataset's files, as other tools and accidents make them."""

import json
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq


@contextmanager
def editing_info(root):
    info = json.loads((root / "meta/info.json").read_text())
    yield info
    (root / "meta/info.json").write_text(json.dumps(info))


@contextmanager
def editing_table(path):
    """Yields the columns as lists."""
    table = pq.read_table(path)
    columns = table.to_pydict()
    yield columns
    types = dict(zip(table.column_names, table.schema.types, strict=True))
    pq.write_table(pa.table({key: pa.array(it, types.get(key)) for key, it in columns.items()}), path)


def table_path(root, episode):
    return sorted(root.glob("data/*/*"))[episode]


def video_path(root, episode):
    return sorted(path for path in root.rglob("*.mp4") if "overhead" in str(path))[episode]
