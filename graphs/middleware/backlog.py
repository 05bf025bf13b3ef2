"""Work that is done after the request has been answered, in order, on one thread."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from contextvars import Context

from langgraph_reflexion.core.errors import StoreError, describe
from langgraph_reflexion.core.forking import after_fork
from langgraph_reflexion.core.threads import detach

logger = logging.getLogger(__name__)

JOB_SECONDS, EXIT_SECONDS = 120.0, 30.0
LOOK_SECONDS = 0.1
QUIET_SECONDS, PATIENCE_SECONDS = 0.02, 5.0


class Backlog:
    """A queue of jobs. Its thread is no daemon, so Python waits for the work as it exits."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._reset()
        after_fork(self, Backlog._reset)  # the parent does its own jobs

    def _reset(self) -> None:
        self._jobs = deque[tuple[Callable[[], object], float]]()
        self._changed = threading.Condition()
        self._recalls, self._recalled_at = 0, 0.0
        self._exit_by = float("inf")

    def add(self, job: Callable[[], object]) -> None:
        with self._changed:
            if len(self._jobs) >= self._size:
                logger.warning("%d runs wait to be learned from, so one is dropped.", self._size)
                return
            if not self._jobs:
                # In a new context, so that its model calls are no part of any run's stream.
                threading.Thread(target=Context().run, args=(self._work,), daemon=False).start()
            self._jobs.append((job, time.monotonic()))

    @contextmanager
    def giving_way(self) -> Iterator[None]:
        """Hold jobs back during a recall, with which they would compete for the CPU."""
        with self._changed:
            self._recalls += 1
        try:
            yield
        finally:
            with self._changed:
                self._recalls, self._recalled_at = self._recalls - 1, time.monotonic()

    def wait(self, seconds: float | None) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._jobs, seconds)

    def _work(self) -> None:
        while True:
            with self._changed:
                job, added_at = self._jobs[0]
            while self._should_wait(added_at):
                time.sleep(QUIET_SECONDS / 4)
            try:
                self._do(job)
            except BaseException as error:
                log_failure("A run could not be learned from", error)
            with self._changed:
                self._jobs.popleft()
                if self._jobs and time.monotonic() > self._exit_by:
                    logger.warning("%d runs were not learned from before exit.", len(self._jobs))
                    self._jobs.clear()
                if not self._jobs:
                    self._changed.notify_all()
                    return

    def _do(self, job: Callable[[], object]) -> None:
        """Run a job within its deadline, which shortens if Python begins to exit."""
        outcome, deadline = detach(job), time.monotonic() + JOB_SECONDS
        while True:
            if not threading.main_thread().is_alive():
                self._exit_by = min(self._exit_by, time.monotonic() + EXIT_SECONDS)
            if wait([outcome], LOOK_SECONDS).done:
                outcome.result()
                return
            if time.monotonic() > min(deadline, self._exit_by):
                raise TimeoutError("it took too long")

    def _should_wait(self, added_at: float) -> bool:
        """Whether to wait for recalls. It never waits long, nor until the queue overflows."""
        now = time.monotonic()
        busy = self._recalls > 0 or now < max(added_at, self._recalled_at) + QUIET_SECONDS
        return busy and now < added_at + PATIENCE_SECONDS and 2 * len(self._jobs) < self._size


def log_failure(what: str, error: BaseException) -> None:
    """Log an error without its message, unless it is ours and so holds no user's text."""
    cause = (
        describe(error) if isinstance(error, StoreError | TimeoutError) else type(error).__name__
    )
    logger.warning("%s: %s", what, cause)
    logger.debug("Its cause:", exc_info=error)
