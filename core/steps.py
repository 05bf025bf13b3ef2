"""Write logic once, as a generator, and run it under `invoke` or `ainvoke`.

The generator says `yield from call(...)` wherever async code would `await`.
"""

import asyncio
import inspect
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Generator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from langchain_core.runnables import Runnable, RunnableConfig

from langgraph_reflexion.core.threads import detach, within

T = TypeVar("T")
In = TypeVar("In")


@dataclass(frozen=True)
class Step:
    """One blocking operation, in its sync and its async form."""

    sync: Callable[[], Any]
    asynchronous: Callable[[], Awaitable[Any]]


Steps = Generator[Step, Any, T]


class Stepped(ABC, Generic[In, T]):
    """A callable written as steps, so that it needs no thread under `ainvoke`."""

    @abstractmethod
    def steps(self, argument: In, /) -> Steps[T]: ...

    def __call__(self, argument: In, /) -> T:
        return run(self.steps(argument))


def run(steps: Steps[T]) -> T:
    """Run the steps in their sync form, and return the generator's result."""
    resume: Callable[[Any], Step] = steps.send
    value: Any = None
    while True:
        try:
            step = resume(value)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]
        try:
            resume, value = steps.send, step.sync()
        except BaseException as error:
            resume, value = steps.throw, error


async def arun(steps: Steps[T]) -> T:
    """Run the steps in their async form, and return the generator's result."""
    resume: Callable[[Any], Step] = steps.send
    value: Any = None
    while True:
        try:
            step = resume(value)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]
        try:
            resume, value = steps.send, await step.asynchronous()
        except BaseException as error:
            resume, value = steps.throw, error


def call(function: Callable[..., Any], *arguments: Any) -> Steps[Any]:
    """Call a sync or async function. Under `ainvoke` a sync one runs in a thread."""
    if isinstance(function, Stepped):
        return (yield from function.steps(*arguments))

    def sync() -> Any:
        result = function(*arguments)
        if inspect.iscoroutine(result):  # on a thread: in a notebook, this one has a loop already
            return detach(lambda: asyncio.run(result)).result()
        return result

    async def asynchronous() -> Any:
        if inspect.iscoroutinefunction(function):
            return await function(*arguments)
        result = await asyncio.to_thread(function, *arguments)
        return await result if inspect.isawaitable(result) else result

    return (yield Step(sync, asynchronous))


def invoke(
    runnable: Runnable[Any, Any], input: Any, config: RunnableConfig | None = None
) -> Steps[Any]:
    step = Step(lambda: runnable.invoke(input, config), lambda: runnable.ainvoke(input, config))
    return (yield step)


def bounded(seconds: float, work: Callable[[], T]) -> Steps[T]:
    """Run blocking work, and raise `TimeoutError` if it takes longer."""

    async def asynchronous() -> T:
        future = asyncio.wrap_future(detach(work))
        try:
            return await asyncio.wait_for(future, seconds)
        except TimeoutError:
            raise TimeoutError(f"no answer within {seconds:g} seconds") from None

    result: T = yield Step(lambda: within(seconds, work), asynchronous)
    return result


class Inline(Runnable[Any, Any]):
    """Runs a function as a node or an edge, with no trace span or thread of its own."""

    def __init__(self, name: str, logic: Callable[[Any], Any]) -> None:
        self.name, self._logic = name, logic

    def invoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> Any:
        result = self._logic(input)
        return run(result) if isinstance(result, Generator) else result

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> Any:
        result = self._logic(input)
        return await arun(result) if isinstance(result, Generator) else result
