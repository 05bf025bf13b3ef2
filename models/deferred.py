"""A chat model that is chosen and loaded when it is called."""

import asyncio
from collections.abc import Callable
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig


class DeferredModel(Runnable[Any, Any]):
    """Lets one compiled graph serve several models, and a server start before any download.

    Args:
        choose: Returns the model, at each call.
        embedded: True if that is known to be the embedded model, without loading it.
    """

    def __init__(self, choose: Callable[[], Any], *, embedded: bool = False) -> None:
        self._choose, self.embedded = choose, embedded

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return self._choose().invoke(input, config, **options)

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> Any:
        model = await asyncio.to_thread(self._choose)
        return await model.ainvoke(input, config, **options)

    def then(self, change: Callable[[Any], Any]) -> "DeferredModel":
        """A deferred model with `change` applied to the chosen model."""
        return DeferredModel(lambda: change(self._choose()), embedded=self.embedded)

    def with_structured_output(self, schema: Any, **options: Any) -> "DeferredModel":
        return self.then(lambda model: model.with_structured_output(schema, **options))
