"""Give each chat of a log that names no user a customer of its own."""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage

from langgraph_reflexion.core.conversation import (
    calls_in,
    full_text,
    leaves,
    task_id_of,
    trajectory,
)
from langgraph_reflexion.memory.privacy.values import PIECE

SHORTEST_ID = 6  # characters. A shorter one may well be two people's


class Customers:
    """Made-up users. Chats in which the user gave the same id are one customer's.

    Otherwise they would agree on that customer's own values.
    """

    def __init__(self) -> None:
        self._joined, self._gave = dict[str, str](), dict[str, str]()

    def add(self, chat: Sequence[BaseMessage]) -> str:
        """The chat's own name. Once all are added, `of` gives its customer."""
        name = f"chat:{task_id_of(chat)}"
        for given in _ids_given(chat):
            own, earlier = self.of(name), self.of(self._gave.setdefault(given, name))
            if own != earlier:
                self._joined[own] = earlier
        return name

    def of(self, name: str) -> str:
        first = name
        while first in self._joined:
            first = self._joined[first]
        if first != name:
            self._joined[name] = first
        return first


def _ids_given(chat: Sequence[BaseMessage]) -> list[str]:
    """The ids and addresses that the user gave and a tool was then passed."""
    said = "\n".join(full_text(x) for x in chat if x.type == "human")
    passed = (str(x) for call in calls_in(trajectory(chat)) for _, x in leaves(call.arguments))
    tokens = (x for x in dict.fromkeys(passed) if len(x) >= SHORTEST_ID and " " not in x)
    ids = (x for x in tokens if x.isupper() or "@" in x or any(map(str.isdigit, x)))
    return [x for x in ids if x in said and not ((opening := PIECE.match(x)) and opening["date"])]
