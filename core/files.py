"""Write a file whole or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

from langgraph_reflexion.core.errors import InputError


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Give a path to write to, which takes the target's place only if the block ends well."""
    partial = target.with_name(f"{target.name}.partial")
    try:
        yield partial
        partial.replace(target)
    finally:
        remove(partial)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def check_writable(path: Path, name: str) -> None:
    """Refuse now what would fail only after the work is done. It creates nothing."""
    try:
        if path.is_dir():
            raise InputError(f"{name} {path} is a folder. Name a file.")
        if path.is_file():
            path.open("a").close()
        elif not path.exists():
            target = path.resolve()
            folder = next(parent for parent in target.parents if parent.exists())
            NamedTemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write {name} {path}: {error.strerror}.") from error
