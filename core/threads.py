"""Work across threads: deadlines, batches of requests, and background chores."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import copy_context
from queue import SimpleQueue
from typing import Generic, TypeVar

from langgraph_reflexion.core.forking import after_fork

T = TypeVar("T")

R = TypeVar("R")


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


class Batcher(Generic[T, R]):
    """Serves concurrent requests together, where one batch is far cheaper than its parts.

    The thread whose turn it is also serves those that wait. A lone thread never waits.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._reset()
        after_fork(self, Batcher._reset)

    def _reset(self) -> None:
        self._waiting = SimpleQueue[tuple[T, Future[R]]]()
        self._turn = threading.Condition()
        self._busy = False

    def run(self, requests: Sequence[T], serve: Callable[[list[T]], Sequence[R]]) -> list[R]:
        """The answers to these requests. Every caller must pass an equivalent `serve`."""
        answers = [Future[R]() for _ in requests]
        for pair in zip(requests, answers, strict=True):
            self._waiting.put(pair)
        while answers and self._take_turn(answers[-1]):
            try:
                self._serve(serve)
            finally:
                with self._turn:
                    self._busy = False
                    self._turn.notify_all()
        return [answer.result() for answer in answers]

    def _take_turn(self, last: Future[R]) -> bool:
        with self._turn:
            self._turn.wait_for(lambda: last.done() or not self._busy)
            if wanted := not last.done():
                self._busy = True
            return wanted

    def _serve(self, serve: Callable[[list[T]], Sequence[R]]) -> None:
        batch = [self._waiting.get() for _ in range(min(self._size, self._waiting.qsize()))]
        try:
            results = list(zip(batch, serve([request for request, _ in batch]), strict=True))
        except BaseException as error:
            for _, answer in batch:
                answer.set_exception(error)
            if not isinstance(error, Exception):
                raise
        else:
            for (_, answer), result in results:
                answer.set_result(result)


class Chore:
    """Work that many callers ask for, and that is done once for them all, a little later.

    It has a thread only while it is wanted.
    """

    def __init__(self, work: Callable[[], object], delay: float) -> None:
        self._work, self._delay = work, delay
        self._reset()
        after_fork(self, Chore._reset)

    def _reset(self) -> None:
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None
        self._wanted = False

    def ask(self) -> None:
        with self._lock:
            self._wanted = True
            if not (self._thread and self._thread.is_alive()) and not self._stopped.is_set():
                thread = threading.Thread(target=self._run, daemon=True)
                with suppress(RuntimeError):  # Python is exiting
                    thread.start()
                    self._thread = thread

    def stop(self) -> None:
        """Wait for the work under way, and begin no more."""
        self._stopped.set()
        if (thread := self._thread) and thread is not threading.current_thread():
            thread.join()

    def _run(self) -> None:
        while not self._stopped.wait(self._delay):
            self._wanted = False
            self._work()
            with self._lock:
                if not self._wanted:
                    self._thread = None
                    return
