"""Work through items side by side, and stop at once on Ctrl-C."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from typing import TypeVar

from langgraph_reflexion.core.deadline import detach
from langgraph_reflexion.core.errors import InputError

T = TypeVar("T")
R = TypeVar("R")


def work_through(items: Sequence[T], work: Callable[[T], R], concurrency: int) -> list[R]:
    """The results in the items' order. A thread pool would wait out its calls after Ctrl-C."""
    if type(concurrency) is not int or concurrency < 1:
        raise InputError(f"concurrency is {concurrency!r}. Use a whole number from 1.")
    if concurrency == 1:
        return [work(item) for item in items]
    started: list[Future[R]] = []
    running: set[Future[R]] = set()
    for item in items:
        if len(running) == concurrency:
            done, running = wait(running, return_when=FIRST_COMPLETED)
            for future in done:
                future.result()
        started.append(detach(partial(work, item)))
        running.add(started[-1])
    return [future.result() for future in started]
