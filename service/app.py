"""`create_app`: the routes, the MCP tools and the console, behind one guard."""

import os
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.staticfiles import StaticFiles

from langgraph_reflexion.core.errors import InputError, StoreError
from langgraph_reflexion.core.steps import arun, bounded
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.memory.learner import as_learner
from langgraph_reflexion.service import agents, replies, reviewers, runs
from langgraph_reflexion.service.access import HEALTH, HOSTS, Guard, checked_tokens, local_reviewer
from langgraph_reflexion.service.tools import OverHttp

HEALTH_SECONDS = 3.0


def create_app(
    memory: LessonStore | Learner,
    *,
    tokens: str | None = None,
    hosts: Sequence[str] | None = None,
    reviewer_secret: str | None = None,
) -> FastAPI:
    """An ASGI app, which can be mounted under any path.

    Args:
        memory: A store, or a `Learner` with one. Its namespace is the default.
        tokens: As in `REFLEXION_TOKENS`, which is the default. With none, only loopback is served,
            where a caller can recall and learn, and cannot review.
        hosts: The names that clients reach it by; by default `REFLEXION_HOSTS`.
        reviewer_secret: A reviewer's token, which leaves loopback open to agents.
    """
    app = FastAPI(
        title="Reflexion memory",
        version=version("langgraph-reflexion"),
        docs_url=None,  # those pages load scripts from elsewhere
        redoc_url=None,
        default_response_class=replies.Reply,
        generate_unique_id_function=lambda route: route.name,
        responses=replies.FAILURES,
        # FastAPI's own spans hold the query, and its logs a refused body. Both are users' text.
        telemetry={"exclude": lambda scope: bool(scope.get("query_string")), "logs": False},
    )
    named = checked_tokens(tokens)
    app.state.learner, app.state.is_open = as_learner(memory, None, "similar"), not named
    app.state.tokens = [*named, local_reviewer(reviewer_secret)] if reviewer_secret else named
    app.state.learner.memory.warm_up()
    app.include_router(agents.router, prefix="/v1")
    app.include_router(reviewers.router, prefix="/v1")
    app.include_router(runs.router, prefix="/v1")
    app.add_route("/mcp", OverHttp())  # type: ignore[arg-type]
    console = StaticFiles(directory=Path(__file__).with_name("console"), follow_symlink=True)
    app.mount("/console", console)

    @app.get("/", include_in_schema=False)
    async def page(request: Request) -> Response:
        return await console.get_response("index.html", request.scope)

    @app.head(HEALTH, include_in_schema=False)
    @app.get(HEALTH)
    async def health() -> dict[str, str]:
        """Whether the store answers. It needs no token, and so names no cause."""
        try:
            await arun(bounded(HEALTH_SECONDS, app.state.learner.memory.database.header))
        except (StoreError, TimeoutError):
            raise HTTPException(503, "The store cannot be reached.") from None
        return {"status": "ok"}

    for fault in (RequestValidationError, InputError, StoreError, TimeoutError):
        app.add_exception_handler(fault, replies.failure)
    names = os.environ.get(HOSTS, "").split(",") if hosts is None else hosts
    app.add_middleware(Guard, hosts=names, is_open=app.state.is_open)
    return app
