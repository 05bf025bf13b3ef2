"""100 runs at once with memory and a 1-second model, against one run."""

import asyncio
import itertools
import tempfile
import time

from timing import report

from langgraph_reflexion.graphs import create_reflexion
from langgraph_reflexion.memory import LessonStore
from langgraph_reflexion.models import ScriptedChatModel

numbers = itertools.count()


class OneSecond(ScriptedChatModel):
    async def _agenerate(self, messages, *arguments, **options):
        await asyncio.sleep(1)
        return self._generate(messages)


async def timed(graph, runs):
    """Every task is new, so nothing comes from the embedding cache."""
    tasks = [f"Where is my order number {next(numbers)}?" for _ in range(runs)]
    began = time.perf_counter()
    outs = await asyncio.gather(*(graph.ainvoke({"messages": task}) for task in tasks))
    assert all(out["reflexion"]["passed"] and not out["reflexion"]["warnings"] for out in outs)
    return (time.perf_counter() - began) * 1000


async def main():
    model = OneSecond(lambda prompt: f"Reply {next(numbers)}")
    for passes_at, what in ((2, "fail, reflect and pass"), (1, "pass at once")):
        with tempfile.TemporaryDirectory() as folder, LessonStore(folder) as store:
            store.add("Be brief.")
            store.add("Quote the order number.", task="Where is my parcel?")
            graph = create_reflexion(model, lambda a, n=passes_at: a.number == n, memory=store)
            await timed(graph, 1)
            one = await timed(graph, 1)
            report(f"100 runs that {what}, against one", await timed(graph, 100), one, 1.5)
    graph = create_reflexion(model, lambda attempt: True)
    one = await timed(graph, 1)
    report("The same, without memory", await timed(graph, 100), one)


asyncio.run(main())
