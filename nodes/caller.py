"""Who is calling, and which namespace they may use.

A server's caller chooses the context and can forge any state key, so this is derived at each use.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from langgraph.runtime import Runtime, get_runtime

from langgraph_reflexion.core.ids import private_namespace
from langgraph_reflexion.core.trace import Trace
from langgraph_reflexion.nodes.settings import Settings, settings_in, validated

Tenant = Callable[[Any], str]


@dataclass(frozen=True)
class Caller:
    """`trust` is set where strangers, or the users of one tenant, share the namespace."""

    namespace: str
    user: str | None
    trust: Literal["anonymous", "shared"] | None = None

    def signing(self, trace: Trace) -> Trace:
        """A copy of the trace, attributed to this caller."""
        trace = {**trace, "user": self.user}
        return {**trace, "trust": self.trust} if self.trust else trace


def caller(
    namespace: str,
    user: str | None = None,
    tenant: Tenant | None = None,
    runtime: Runtime[Any] | None = None,
) -> Caller:
    """The requested namespace and user, overridden by a server's authentication if it has any."""
    if not (server := (runtime or get_runtime()).server_info):
        return Caller(namespace, user)
    if not (server.user and (identity := server.user.identity)):
        return Caller(namespace, user, "anonymous")
    if tenant:
        return Caller(tenant(server.user), identity, "shared")
    return Caller(private_namespace(identity, namespace), identity)


def caller_of(runtime: Runtime[Any], namespace: str, tenant: Tenant | None) -> Caller:
    """The caller for the `namespace` and `user` in the context's `reflexion` settings."""
    asked = settings_in(runtime.context, "reflexion")
    given: dict[str, Any] = {name: asked[name] for name in ("namespace", "user") if name in asked}
    settings = validated(Settings, {"namespace": namespace, **given})
    return caller(settings["namespace"], settings["user"], tenant, runtime)
