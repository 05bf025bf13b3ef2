"""Serve concurrent requests together, where one batch is far cheaper than its parts."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Batcher(Generic[T, R]):
    """Whoever has the turn also serves the threads that wait. A lone thread never waits.

    Args:
        gap: Seconds from one thread's batch to another's. Work that holds the GIL needs it, or no
            requests could gather meanwhile.
    """

    def __init__(self, size: int, gap: float = 0) -> None:
        self._size, self._gap = size, gap
        self._last_server, self._last_served = threading.current_thread(), 0.0
        self._waiting = SimpleQueue[tuple[T, Future[R]]]()
        self._turn = threading.Condition()
        self._busy = False

    def run(self, requests: Sequence[T], serve: Callable[[list[T]], Sequence[R]]) -> list[R]:
        """`serve` answers a batch in order. All callers must pass an equivalent one."""
        answers = [Future[R]() for _ in requests]
        for pair in zip(requests, answers, strict=True):
            self._waiting.put(pair)
        while answers and self._take_turn(answers[-1]):
            try:
                if self._gap and self._last_server is not threading.current_thread():
                    time.sleep(max(0, self._last_served + self._gap - time.monotonic()))
                self._serve(serve)
            finally:
                self._last_server, self._last_served = threading.current_thread(), time.monotonic()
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
