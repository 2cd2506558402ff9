"""Parquet datasets: the files in a folder, and the columns that folders such as `lang=en` add."""

import contextlib
import os
from pathlib import Path
from typing import Any

from .._io.source import refuse_dangling_link
from .._utils.errors import DataError, printable
from .._utils.optional import require


def list_files(paths: list[str], is_list: bool) -> list[tuple[str, dict[str, Any]]]:
    """Each file in or under `paths`, with its partition's values, as pyarrow finds them."""
    if is_list and all("=" in Path(path).parent.name and os.path.isfile(path) for path in paths):
        with contextlib.suppress(OSError, ValueError, TypeError):  # each file may still be sound
            return list(zip(paths, (keys for _, keys in _discover(paths)), strict=True))
    return [
        f for path in paths for f in (_list_folder(path) if os.path.isdir(path) else [(path, {})])
    ]


def _list_folder(path: str) -> list[tuple[str, dict[str, Any]]]:
    for entry in Path(path).rglob("*"):
        if not any(part.startswith((".", "_")) for part in entry.relative_to(path).parts):
            refuse_dangling_link(entry)
    try:
        files = _discover(path)
    except (OSError, ValueError, TypeError) as error:
        raise DataError(
            f"the folder cannot be read as Parquet ({printable(error)[:400]}).",
            place=printable(path),
            hint="If it holds other files too, give the Parquet files as a list.",
        ) from None
    if not files:
        raise DataError(f"{printable(path)} is a folder with no Parquet files. Check the path.")
    return files


def _discover(source: str | list[str]) -> list[tuple[str, dict[str, Any]]]:
    arrow = require("pyarrow.dataset", "read_parquet")
    dataset = arrow.dataset(source, format="parquet", partitioning="hive")
    files = [
        (fragment.path, arrow.get_partition_keys(fragment.partition_expression))
        for fragment in dataset.get_fragments()
    ]
    present = {name for _, keys in files for name in keys}
    names = [name for name in dataset.schema.names if name in present]
    return [(path, {name: keys.get(name) for name in names}) for path, keys in files]
