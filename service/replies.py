"""JSON replies, and the status of each kind of failure."""

import json
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from langgraph_reflexion.core.errors import (
    InputError,
    MissingLessonError,
    MissingRunError,
    StaleLessonError,
    describe,
)
from langgraph_reflexion.core.text import clip


class Failure(BaseModel):
    detail: str


FAILURES: dict[int | str, dict[str, Any]] = {
    status: {"model": Failure, "description": description}
    for status, description in {
        400: "The body is no JSON.",
        401: "The token is missing or unknown.",
        403: "The token, Host or Origin may not do this.",
        404: "There is no such lesson or run.",
        409: "The lesson has changed since the version that was named.",
        413: "The body is too large.",
        422: "A field is not valid. The message names it.",
        503: "The store cannot be reached or changed.",
    }.items()
}


_STATUSES = {MissingLessonError: 404, MissingRunError: 404, StaleLessonError: 409, InputError: 422}


class Reply(JSONResponse):
    def render(self, content: Any) -> bytes:
        """Encode as ASCII, since users' text may hold half a surrogate pair."""
        return json.dumps(content, separators=(",", ":")).encode()


async def failure(request: Request, error: Exception) -> Reply:
    if not isinstance(error, RequestValidationError):
        status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 503)
        return Reply({"detail": describe(error)}, status)
    first = error.errors()[0]
    if first["type"] == "json_invalid":
        return Reply({"detail": f"body: it is no JSON. {first['ctx']['error']}."}, 400)
    field = ".".join(map(str, first["loc"][1:] or first["loc"]))
    said = first["msg"].removeprefix("Value error, ").removesuffix(".")
    return Reply({"detail": f"{clip(field, 200)}: {said}."}, 422)
