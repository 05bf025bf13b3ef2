"""Who is calling, and which namespace they get."""

import getpass
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPBearer

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.tokens import TOKENS, Token, bearer, read_tokens
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.service.schemas import Name

LOCAL_AGENT = Token("", "")  # a caller on loopback, where the service needs no token of agents
_TO_REVIEW = (
    "Reviewing needs a token. Open the link that `reflexion serve` printed, or give a reviewer a "
    f"token in {TOKENS}."
)


@dataclass(frozen=True)
class Caller:
    token: Token
    default: Learner

    def learner(self, namespace: str | None) -> Learner:
        """By default in the server's namespace, or else in the token's first."""
        own, allowed = self.default.memory.namespace, self.token.namespaces
        namespace = namespace or (allowed[0] if allowed and own not in allowed else own)
        if not self.token.may_use(namespace):
            raise HTTPException(403, "namespace: this token may not use it.")
        return self.default.scoped(namespace)


@dataclass(frozen=True)
class Desk:
    """A reviewer, at one namespace."""

    name: str
    store: LessonStore
    caller: Caller


def checked_tokens(text: str | None) -> list[Token]:
    """A message never quotes an entry, which may be all secret."""
    tokens = read_tokens(text)
    for number, token in enumerate(tokens, 1):
        if not token.name or token.secret.split() != [token.secret] or "" in token.namespaces:
            raise InputError(
                f"Entry {number} of {TOKENS} is unreadable. Write NAME:SECRET, and after a space "
                "any of reviewer and namespace=NAME."
            )
        if token.secret in [earlier.secret for earlier in tokens[: number - 1]]:
            raise InputError(f"Entry {number} of {TOKENS} repeats a secret. Give each its own.")
    return tokens


def local_reviewer(secret: str) -> Token:
    """Whoever started the service."""
    with suppress(KeyError, OSError):  # a container's user may have no name
        return Token(getpass.getuser(), secret, reviews=True)
    return Token("local", secret, reviews=True)


def caller_of(request: Request) -> Caller:
    state = request.app.state
    token = bearer(state.tokens, request.headers.get("authorization"))
    if not token and not state.is_open:
        raise _unknown("Send a valid bearer token.")
    return Caller(token or LOCAL_AGENT, state.learner)


def _unknown(detail: str) -> HTTPException:
    return HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


async def _caller(
    request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]
) -> Caller:
    """The second argument puts the scheme into the OpenAPI schema."""
    return caller_of(request)


Calling = Annotated[Caller, Depends(_caller)]


async def _desk(caller: Calling, namespace: Name | None = None) -> Desk:
    if caller.token is LOCAL_AGENT:
        raise _unknown(_TO_REVIEW)
    if not caller.token.reviews:
        raise HTTPException(403, "This is an agent's token, which cannot review.")
    return Desk(caller.token.name, caller.learner(namespace).memory, caller)


Reviewing = Annotated[Desk, Depends(_desk)]
