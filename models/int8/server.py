"""Serve the model on loopback, to the program that started this one."""

import asyncio
import json
import os
import secrets
import socket
import sys
import threading
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from langgraph_reflexion.models.int8.chat import complete
from langgraph_reflexion.models.int8.engine import Engine


async def serve(folder: str, threads: int | None, slots: int, key: str) -> None:
    engine = Engine(Path(folder), threads, slots)

    async def answer(request: Request) -> JSONResponse:
        sent = request.headers.get("authorization", "")
        if not secrets.compare_digest(sent.encode(), f"Bearer {key}".encode()):
            return _refusal("The key is wrong.", 401)
        work = asyncio.create_task(complete(engine, await request.json()))
        hung_up = asyncio.ensure_future(request.receive())
        hung_up.add_done_callback(lambda _: work.cancel())
        await asyncio.wait([work])
        hung_up.cancel()
        if work.cancelled() or work.exception():
            return _refusal("Cancelled." if work.cancelled() else str(work.exception()), 400)
        return JSONResponse(work.result())

    app = Starlette(routes=[Route("/v1/chat/completions", answer, methods=["POST"])])
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
    await asyncio.gather(engine.run(), server.serve([listener]))


def _refusal(message: str, status: int) -> JSONResponse:
    return JSONResponse({"error": {"message": message}}, status)


def _end_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    orders = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_parent, daemon=True).start()
    asyncio.run(serve(**orders))
