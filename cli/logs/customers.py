"""Give each chat of a log that names no user a customer of its own."""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage

from langgraph_reflexion.cli.logs.files import Turn
from langgraph_reflexion.core.conversation import (
    calls_in,
    full_text,
    leaves,
    task_id_of,
    trajectory,
)
from langgraph_reflexion.memory.privacy.values import PIECE

SHORTEST_ID = 6  # characters. A shorter one may well be two people's


def customers_of(turns: Sequence[Turn]) -> list[str]:
    """A made-up user for each turn's chat.

    Chats in which the user gave the same id are one customer's, or they would agree on that
    customer's own values.
    """
    chats = {id(turn.conversation): turn.conversation for turn in turns}
    names = {key: f"chat:{task_id_of(chat)}" for key, chat in chats.items()}
    joined: dict[str, str] = {}

    def first(name: str) -> str:
        while name in joined:
            name = joined[name]
        return name

    gave: dict[str, str] = {}
    for key, chat in chats.items():
        for given in _ids_given(chat):
            own, earlier = first(names[key]), first(gave.setdefault(given, names[key]))
            if own != earlier:
                joined[own] = earlier
    return [first(names[id(turn.conversation)]) for turn in turns]


def _ids_given(chat: Sequence[BaseMessage]) -> list[str]:
    """The ids and addresses that the user gave and a tool was then passed."""
    said = "\n".join(full_text(x) for x in chat if x.type == "human")
    passed = (str(x) for call in calls_in(trajectory(chat)) for _, x in leaves(call.arguments))
    tokens = (x for x in dict.fromkeys(passed) if len(x) >= SHORTEST_ID and " " not in x)
    ids = (x for x in tokens if x.isupper() or "@" in x or any(map(str.isdigit, x)))
    return [x for x in ids if x in said and not ((opening := PIECE.match(x)) and opening["date"])]
