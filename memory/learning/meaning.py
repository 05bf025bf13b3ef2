"""Two things that only a text's meaning shows: a bare verdict, and closing thanks.

The embedding decides, so it holds in each of its languages. Where it cannot tell, it says no.
"""

from collections.abc import Callable, Mapping, Sequence

from langgraph_reflexion.core.conversation.requests import ASKS
from langgraph_reflexion.core.trace import Trace
from langgraph_reflexion.memory.storage.similarity import Vector, unit

Embed = Callable[[Sequence[str]], Mapping[str, Vector]]

LONGEST = 120  # characters. A longer text says more than either
_VERDICTS = (
    "That is the wrong answer.",
    "The result is not what was expected.",
    "The query returned the wrong rows.",
    "The test failed.",
    "The task was not completed.",
)
_THANKS, _WELCOME = ("Thank you very much.", "Goodbye."), ("You are welcome.",)
_NEITHER = "Always begin with the order number."  # some embeddings find all texts alike


def is_verdict(text: str, embed: Embed, floor: float) -> bool:
    """Whether it says only that an answer was wrong, and so gives no advice."""
    return _means(text, _VERDICTS, embed, floor)


def with_closing(trace: Trace, embed: Embed, floor: float) -> Trace:
    """The trace with its closing thanks marked. Without tools, they look like a short follow-up."""
    turns, end = trace["messages"], len(trace["messages"])
    asked = [n for n, turn in enumerate(turns) if turn["role"] == "human"]
    has_calls = any("calls" in x for x in turns) or any(x["trajectory"] for x in trace["attempts"])
    if has_calls or len(asked) < 2:
        return trace
    for place in reversed(asked[1:]):
        is_open = ASKS.search(turns[place - 1]["text"] + turns[place]["text"])
        reply = turns[place + 1]["text"] if place + 1 < len(turns) else trace["answer"] or ""
        pleasantries = (turns[place]["text"], _THANKS), (reply, _WELCOME)
        if is_open or not any(_means(text, senses, embed, floor) for text, senses in pleasantries):
            break
        end = place
    earlier = (turns[n]["text"] for n in asked if n < end)
    is_thanks = trace["task"] in [turn["text"] for turn in turns[end:]]
    return {
        **trace,
        "closing": len(turns) - end,
        "task": [*earlier][-1] if is_thanks else trace["task"],
    }


def _means(text: str, senses: Sequence[str], embed: Embed, floor: float) -> bool:
    if len(text) > LONGEST or not text.strip():
        return False
    vectors = embed([text, _NEITHER, *senses])
    other, *own = (float(unit(vectors[text]) @ unit(vectors[x])) for x in (_NEITHER, *senses))
    margin = (1 - floor) / 6
    return max(own) > max(floor, other) + margin
