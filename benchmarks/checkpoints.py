"""The bytes that a long chat leaves in a checkpointer, against the bare agent's."""

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_reflexion.graphs import LessonMiddleware, create_reflexion
from langgraph_reflexion.memory import LessonStore
from langgraph_reflexion.models import ScriptedChatModel


def size(value):
    """A saver's contents are serialised already."""
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else ()
    return len(value) if isinstance(value, bytes) else sum(map(size, parts))


def stored(build, turns):
    graph = build(saver := InMemorySaver())
    for number in range(turns):
        graph.invoke({"messages": f"Question {number}?"}, {"configurable": {"thread_id": "1"}})
    return size((saver.storage, saver.writes, saver.blobs))


def rivals(store):
    model = ScriptedChatModel(lambda prompt: "This is an answer of a usual length. " * 5)
    loop = {"evaluators": lambda attempt: True, "model": model, "memory": store}
    return {
        "bare": lambda saver: create_agent(model, [], checkpointer=saver),
        "middleware": lambda saver: create_agent(
            model, [], middleware=[LessonMiddleware(store)], checkpointer=saver
        ),
        "loop, model": lambda saver: create_reflexion(model, checkpointer=saver, **loop),
        "loop, agent": lambda saver: create_reflexion(
            create_agent(model, []), checkpointer=saver, **loop
        ),
    }


if __name__ == "__main__":
    with LessonStore() as store:
        sizes = {name: stored(build, 200) for name, build in rivals(store).items()}
    for name, found in sizes.items():
        print(f"{name}: {found / 1e6:.1f} MB, {found / sizes['bare']:.2f}x")
