"""Give up on a call that hangs. Chroma's HTTP client has no timeout of its own."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from typing import TypeVar

T = TypeVar("T")


def detach(work: Callable[[], T]) -> Future[T]:
    """Start `work` on a daemon thread. A pool's thread would keep the process from exiting."""
    future = Future[T]()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), daemon=True).start()
    return future


def within(seconds: float, work: Callable[[], T]) -> T:
    """Return what `work` returns, or raise `TimeoutError` and leave it behind."""
    future = detach(work)
    if not wait([future], seconds).done:
        raise TimeoutError(f"no answer within {seconds:g} seconds")
    return future.result()
