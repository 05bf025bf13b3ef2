"""Bearer tokens, as in `REFLEXION_TOKENS`: `ann:SECRET reviewer, bot:SECRET namespace=shop`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from secrets import compare_digest

from langgraph_reflexion.core.ids import private_namespace

TOKENS = "REFLEXION_TOKENS"


@dataclass(frozen=True)
class Token:
    """A named bearer token. If it lists `namespaces`, it may use only those."""

    name: str
    secret: str = field(repr=False)
    reviews: bool = False
    namespaces: tuple[str, ...] = ()

    def may_use(self, namespace: str) -> bool:
        """A LangGraph server's users have private namespaces. An agent gets only its own."""
        if self.namespaces:
            return namespace in self.namespaces
        own = private_namespace(self.name, namespace) == namespace
        return self.reviews or own or not namespace.startswith("user:")


def read_tokens(text: str | None = None) -> list[Token]:
    """An entry with no name or secret is kept, for the caller to refuse or to pass over."""
    entries = (os.environ.get(TOKENS, "") if text is None else text).split(",")
    return [_token(entry.strip()) for entry in entries if entry.strip()]


def bearer(tokens: Sequence[Token], authorization: str | None) -> Token | None:
    scheme, _, given = (authorization or "").partition(" ")
    sent = given.encode(errors="replace")
    found = [x for x in tokens if compare_digest(x.secret.encode(), sent) and x.name and x.secret]
    return found[0] if found and scheme.lower() == "bearer" else None


def _token(entry: str) -> Token:
    name, _, rest = entry.partition(":")
    words, rights = rest.split(" "), []
    while len(words) > 1 and (words[-1] in ("", "agent", "reviewer") or "namespace=" in words[-1]):
        rights.append(words.pop())
    namespaces = (x.removeprefix("namespace=") for x in reversed(rights) if "namespace=" in x)
    return Token(name, " ".join(words), "reviewer" in rights, tuple(namespaces))
