"""Upgrade a folder of format 1 or 2, which kept Chroma's files at its top."""

import mmap
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from filelock import FileLock, Timeout

from langgraph_reflexion.core.errors import StoreError
from langgraph_reflexion.memory.migrations import chroma
from langgraph_reflexion.memory.migrations.ledger import OldVectors, fill
from langgraph_reflexion.memory.storage import notices
from langgraph_reflexion.memory.storage.chroma.connection import PREFIX
from langgraph_reflexion.memory.storage.chroma.folder import DATABASE, Files
from langgraph_reflexion.memory.storage.ledger import Sql
from langgraph_reflexion.memory.storage.schema import FORMAT, Header
from langgraph_reflexion.memory.storage.similarity import Embedder

READING_SECONDS = 900
_READER = f"import sys; from {__name__} import save_vectors; save_vectors(*sys.argv[1:])"
_SAVED = "vectors.npz"
_COLLECTIONS = "????????-????-????-????-????????????"


def has_chroma(folder: Path) -> bool:
    return (folder / DATABASE).exists()


def earlier_releases_lock(folder: Path) -> AbstractContextManager[object]:
    """Hold the lock that those releases took, or raise if one of them has it."""
    if not has_chroma(folder):
        return nullcontext()
    try:
        return FileLock(folder / "reflexion.lock").acquire(timeout=0)
    except Timeout:
        raise StoreError(
            f"An earlier release has {folder} open. Stop it, so that the folder can be upgraded."
        ) from None


def copy_store(folder: Path, sql: Sql, embedder: Embedder, *, reembedding: bool) -> Header | None:
    """Copy the folder's old store into a new ledger, and return the header that this then needs.

    A store that was `moved` already has nothing to copy.
    """
    if not has_chroma(folder):
        return None
    # Records need none of the vectors' files, which a kill may have torn.
    with _copy_of(folder, directories=()) as copy, closing(Files(copy)) as files:
        header, spaces = chroma.read_header(files), chroma.read_records(files)
    if not header or header.moved:
        return header
    header.check(str(folder), None if reembedding else embedder.name)
    notices.info("Upgrading %s to format %d.", folder, FORMAT)
    vectors = {} if reembedding else _read_vectors(folder, header.generation)
    for space, records in spaces.items():
        fill(sql, space, records, vectors, embedder)
    return replace(header, format=FORMAT, embeddings=embedder.name, upgrading=True)


def _read_vectors(folder: Path, generation: int) -> OldVectors:
    """Read them in another process, since a torn file can crash Chroma. Then there are none."""
    with _copy_of(folder, _collections(folder)) as copy:
        command = [sys.executable, "-P", "-c", _READER, str(copy), str(generation)]
        try:
            subprocess.run(command, check=True, capture_output=True, timeout=READING_SECONDS)
        except (subprocess.SubprocessError, OSError):
            return {}
        with np.load(copy / _SAVED) as saved:
            return dict(zip(map(tuple, saved["ids"].tolist()), saved["vectors"], strict=True))


def save_vectors(copy: str, generation: str) -> None:
    if not has_chroma(Path(copy)):  # our parent was killed, and its successor has cleaned up
        return
    with closing(Files(Path(copy))) as files:
        vectors = chroma.read_vectors(files, int(generation))
    np.savez(Path(copy, _SAVED), ids=list(vectors), vectors=list(vectors.values()))


@contextmanager
def _copy_of(folder: Path, directories: Iterable[Path]) -> Iterator[Path]:
    """A copy to read from. Chroma writes even as it reads, and the folder must stay whole."""
    _remove_copies(folder)
    with TemporaryDirectory(".partial", "upgrade-", folder) as copy:
        for file in folder.glob(f"{DATABASE}*"):
            shutil.copyfile(file, Path(copy, file.name))
        for directory in directories:
            shutil.copytree(directory, Path(copy, directory.name))
        yield Path(copy)


def _remove_copies(folder: Path) -> None:
    """Remove the copies that a kill has left. Their reader may still be running."""
    for copy in folder.glob("upgrade-*.partial"):
        shutil.rmtree(copy, ignore_errors=True)


def retire(folder: Path, header: Header) -> None:
    """Remove the store, but for a header that makes earlier releases refuse the folder.

    An application may keep collections of its own in the same files, and those stay.
    """
    _remove_copies(folder)
    with closing(Files(folder)) as files:
        shared = any(not name.startswith(PREFIX) for name in files.all_names())
    (_drop_our_collections if shared else _delete_all)(folder)
    with closing(Files(folder)) as files:
        chroma.mark_moved(files, header)


def _delete_all(folder: Path) -> None:
    for directory in _collections(folder):
        shutil.rmtree(directory)
    for file in sorted(folder.glob(f"{DATABASE}*"), reverse=True):
        file.unlink()


def _drop_our_collections(folder: Path) -> None:
    """Drop our collections, with the directories that Chroma leaves behind for them."""
    directories = _named_in_database(folder, _collections(folder))
    with closing(Files(folder)) as files:
        for name in files.names():
            files.drop(name)
    with closing(sqlite3.connect(folder / DATABASE)) as database:
        database.execute("VACUUM")  # deleted text stays in free pages
    for directory in directories - _named_in_database(folder, directories):
        shutil.rmtree(directory)


def _collections(folder: Path) -> set[Path]:
    return {file.parent for file in folder.glob(f"{_COLLECTIONS}/*.bin")}


def _named_in_database(folder: Path, directories: set[Path]) -> set[Path]:
    with (
        (folder / DATABASE).open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        return {x for x in directories if content.find(x.name.encode(), 0) >= 0}
