"""What Chroma leaves in a folder's files. It has no API for this, and must be closed meanwhile."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np

_INDEX_FOLDER = "????????-????-????-????-????????????"
_OWNERS = (
    "SELECT segments.id, name FROM segments LEFT JOIN collections ON collection = collections.id"
)


def wipe(path: Path, prefix: str) -> None:
    """The collections whose names start with `prefix` are ours."""
    indexes = [header.parent for header in path.glob(f"{_INDEX_FOLDER}/header.bin")]
    with closing(sqlite3.connect(path / "chroma.sqlite3")) as database:
        database.execute("VACUUM")  # deleted text stays in free pages
        owners = dict(database.execute(_OWNERS))
    for index in indexes:
        if index.name not in owners:
            shutil.rmtree(index)  # a dropped collection's
        elif (owners[index.name] or "").startswith(prefix):
            _reset_lengths(index / "length.bin")


def _reset_lengths(file: Path) -> None:
    """An L2 index, as format 1 made them, keeps raw memory here. The vectors we read are units."""
    with file.open("r+b") as lengths:
        lengths.write(np.ones(file.stat().st_size // 4, np.float32).tobytes())
