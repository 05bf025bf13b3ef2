"""Whose run it is, and which namespace they may use.

A server's caller chooses the context and can forge any state key. So this is derived at each use.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from langgraph.runtime import Runtime, get_runtime

from langgraph_reflexion.core.ids import private_namespace
from langgraph_reflexion.core.trace import Trace
from langgraph_reflexion.nodes.settings import Settings, checked, requested

Tenant = Callable[[Any], str]


@dataclass(frozen=True)
class Caller:
    namespace: str
    user: str | None
    trust: Literal["anonymous", "shared"] | None = None

    def signing(self, trace: Trace) -> Trace:
        """The trace as this caller's own words."""
        trace = {**trace, "user": self.user}
        return {**trace, "trust": self.trust} if self.trust else trace


def caller(
    namespace: str,
    user: str | None = None,
    tenant: Tenant | None = None,
    runtime: Runtime[Any] | None = None,
) -> Caller:
    """What the caller asked for, as far as a server's authentication allows it."""
    if not (server := (runtime or get_runtime()).server_info):
        return Caller(namespace, user)
    if not (server.user and (identity := server.user.identity)):
        return Caller(namespace, user, "anonymous")
    if tenant:
        return Caller(tenant(server.user), identity, "shared")
    return Caller(private_namespace(identity, namespace), identity)


def caller_of(runtime: Runtime[Any], namespace: str, tenant: Tenant | None) -> Caller:
    """From the context's `reflexion` settings, of which only these two apply."""
    asked = requested(runtime.context, "reflexion")
    given: dict[str, Any] = {name: asked[name] for name in ("namespace", "user") if name in asked}
    settings = checked(Settings, {"namespace": namespace, **given})
    return caller(settings["namespace"], settings["user"], tenant, runtime)
