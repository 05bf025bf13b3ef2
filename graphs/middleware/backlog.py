"""Work that is done after the request has been answered, in order, on one thread."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextvars import Context

from langgraph_reflexion.core.deadline import within
from langgraph_reflexion.core.errors import StoreError, describe

logger = logging.getLogger(__name__)

JOB_SECONDS, EXIT_SECONDS = 120.0, 30.0


class Backlog:
    """Its thread is no daemon, and ends when idle. So Python waits for the work as it exits."""

    def __init__(self, size: int) -> None:
        self._size, self._jobs = size, deque[Callable[[], object]]()
        self._changed = threading.Condition()

    def add(self, job: Callable[[], object]) -> None:
        with self._changed:
            if len(self._jobs) >= self._size:
                logger.warning("%d runs wait to be learned from, so one is dropped.", self._size)
                return
            if not self._jobs:
                # In a new context, so that its model calls are no part of any run's stream.
                threading.Thread(target=Context().run, args=(self._work,), daemon=False).start()
            self._jobs.append(job)

    def wait(self, seconds: float | None) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._jobs, seconds)

    def _work(self) -> None:
        deadline = float("inf")
        with self._changed:
            job = self._jobs[0]
        while True:
            if not threading.main_thread().is_alive():
                deadline = min(deadline, time.monotonic() + EXIT_SECONDS)
            try:
                within(min(JOB_SECONDS, deadline - time.monotonic()), job)
            except BaseException as error:
                log_failure("A run could not be learned from", error)
            with self._changed:
                self._jobs.popleft()
                if self._jobs and time.monotonic() > deadline:
                    logger.warning("%d runs were not learned from before exit.", len(self._jobs))
                    self._jobs.clear()
                if not self._jobs:
                    self._changed.notify_all()
                    return
                job = self._jobs[0]


def log_failure(what: str, error: BaseException) -> None:
    """Only our own errors are sure to hold none of a user's text."""
    cause = (
        describe(error) if isinstance(error, StoreError | TimeoutError) else type(error).__name__
    )
    logger.warning("%s: %s", what, cause)
    logger.debug("Its cause:", exc_info=error)
