"""Stay usable in a forked process, such as a worker of `gunicorn --preload`.

A child inherits its parent's locks, connections and files, but none of the threads that were using
them. So a fork waits until no such work is under way, and the child then makes its own.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

# Later hooks run first, and ours must release file locks before filelock's own hook freezes them.
import filelock  # noqa: F401

T = TypeVar("T")

WAIT_SECONDS = 30.0

_changed = threading.Condition()
_busy_threads: list[int] = []
_before = WeakKeyDictionary[Any, Callable[[Any], object]]()
_after = WeakKeyDictionary[Any, Callable[[Any], object]]()


@contextmanager
def delaying_forks() -> Iterator[None]:
    """Make a fork wait for this block, so that no child inherits it half done."""
    thread = threading.get_ident()
    with _changed:
        _busy_threads.append(thread)
    try:
        yield
    finally:
        with _changed:
            _busy_threads.remove(thread)
            _changed.notify_all()


def before_fork(owner: T, release: Callable[[T], object]) -> None:
    """Have the parent call `release(owner)`, for as long as the owner lives."""
    with _changed:
        _before[owner] = release


def after_fork(owner: T, reset: Callable[[T], object]) -> None:
    """Have each child call `reset(owner)`, for as long as the owner lives."""
    with _changed:
        _after[owner] = reset


def _prepare() -> None:
    _changed.acquire()  # until after the fork, so that no new work begins
    if _changed.wait_for(lambda: set(_busy_threads) <= {threading.get_ident()}, WAIT_SECONDS):
        for owner, release in list(_before.items()):
            release(owner)


def _resume_in_child() -> None:
    _busy_threads[:] = [thread for thread in _busy_threads if thread == threading.get_ident()]
    _changed.release()
    for owner, reset in list(_after.items()):
        reset(owner)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_prepare, after_in_parent=_changed.release, after_in_child=_resume_in_child
    )
