"""Bearer tokens from `REFLEXION_TOKENS`, as in `alice:SECRET,bob:SECRET`. Each user owns what
they create, and sees nothing else. Replace `authenticate` to use your own identity provider.
"""

from typing import Any

from langgraph_sdk import Auth

from langgraph_reflexion.core.tokens import bearer, read_tokens

auth = Auth()


@auth.authenticate
async def authenticate(authorization: str | None) -> Auth.types.MinimalUserDict:
    if token := bearer(read_tokens(), authorization):
        return {"identity": token.name}
    raise Auth.exceptions.HTTPException(status_code=401, detail="Send a valid bearer token.")


@auth.on
async def own_resources(ctx: Auth.types.AuthContext, value: Any) -> Auth.types.FilterType:
    owner = {"owner": ctx.user.identity}
    metadata = value.setdefault("metadata", {})
    if metadata is not None:  # in place, since the server keeps its own reference
        metadata.update(owner)
        metadata.pop("created_by", None)  # it marks the assistants that everyone may use
    return owner


@auth.on(resources="assistants", actions=["read", "search"])
async def own_and_built_in(ctx: Auth.types.AuthContext, value: Any) -> Any:
    return {"$or": [{"owner": ctx.user.identity}, {"created_by": "system"}]}


@auth.on.threads.create_run
async def plain_runs(ctx: Auth.types.AuthContext, value: Any) -> Any:
    """Refuse a `goto`, which could start any number of nodes in one request."""
    if ((value.get("kwargs") or {}).get("command") or {}).get("goto"):
        raise Auth.exceptions.HTTPException(status_code=403, detail="A command may not use goto.")
    return await own_resources(ctx=ctx, value=value)


@auth.on.store
async def no_store(ctx: Auth.types.AuthContext, value: Any) -> bool:
    """Refuse the server's own store: these graphs do not use it, and its items have no owner."""
    return False
