"""Memory as MCP tools. An agent can ask and report, and nothing here reviews."""

import io
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Annotated, Any, BinaryIO, Literal, NamedTuple

from fastapi import Request
from langchain_core.messages import AIMessage, HumanMessage
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.transport_security import TransportSecuritySettings
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field
from starlette.types import Message, Receive, Scope, Send

from langgraph_reflexion.core.errors import ReflexionError, describe
from langgraph_reflexion.core.prompting import LINE_CHARACTERS, inert
from langgraph_reflexion.core.steps import run
from langgraph_reflexion.core.text import encodable, one_line
from langgraph_reflexion.memory import Learner, Lesson
from langgraph_reflexion.memory.curation import decisions
from langgraph_reflexion.memory.learning.intake import as_trace
from langgraph_reflexion.memory.privacy.redaction import redacted
from langgraph_reflexion.memory.recall.budget import MAY_APPLY, within_budget
from langgraph_reflexion.memory.recall.situation import search_lessons
from langgraph_reflexion.memory.storage.records import Records
from langgraph_reflexion.service.access import caller_of
from langgraph_reflexion.service.bodies import Name, Text

INSTRUCTIONS = (
    "This project keeps lessons from earlier tasks. Call recall before you start a task, and "
    "report when you have finished it or given up."
)
FOUND = 20
_ADDS = ToolAnnotations(destructive_hint=False, open_world_hint=False)

_AGENT = "reflexion.agent"


class Solved(BaseModel):
    task: str
    answer: str


class About(BaseModel):
    id: str
    standing: Literal["proven", "approved", "on trial", "unverified", "waiting"]


Abouts = Annotated[list[About], Field(description="For each lesson, in the same order.")]


class Found(BaseModel):
    result: list[str]
    about: Abouts


class Advice(BaseModel):
    run_id: str
    lessons: list[str]
    about: Abouts
    examples: list[Solved]


class Stored(BaseModel):
    learned: list[str]
    about: Abouts
    waits_for_approval: bool


class Agent(NamedTuple):
    """Who calls a tool. An agent with a token is a user of its own. Any other is the owner's."""

    learner: Learner
    user: str | None = None


def create_server(agent_of: Callable[[Context[Any, Any]], Agent]) -> MCPServer[Any]:
    server: MCPServer[Any] = MCPServer(
        "reflexion",
        instructions=INSTRUCTIONS,
        version=version("langgraph-reflexion"),
        log_level="WARNING",
    )

    @server.tool(annotations=_ADDS)
    def recall(
        task: Annotated[Text, Field(description="What you were asked to do, in the user's words.")],
        context: Context[Any, Any],
        follows: Annotated[
            Name | None, Field(description="The run_id of your last recall in this conversation.")
        ] = None,
    ) -> Advice:
        """Call this first, before you start any task. It gives this project's rules and the
        lessons from similar tasks, so that you do not repeat a mistake. Follow those that apply,
        and keep the run_id for report.
        """
        with _told_to_the_agent():
            learner, user = agent_of(context)
            advice = learner.recall(task, user=user, follows=follows)
        examples = advice.record().get("examples", [])
        return Advice(
            run_id=advice.run_id,
            lessons=_texts(advice.lessons),
            about=_about(advice.lessons),
            examples=[
                Solved(task=_sendable(x["task"]), answer=_sendable(x["text"])) for x in examples
            ],
        )

    @server.tool(annotations=_ADDS)
    def report(
        task: Annotated[Text, Field(description="The same words that you gave to recall.")],
        answer: Annotated[Text, Field(description="Your answer, or what you did, in brief.")],
        context: Context[Any, Any],
        run_id: Annotated[Name | None, Field(description="From recall.")] = None,
        passed: Annotated[
            bool | None,
            Field(description="Whether a test or the user confirmed it. Leave it out if neither."),
        ] = None,
        lesson: Annotated[
            str,
            Field(
                max_length=LINE_CHARACTERS,
                description="If something went wrong on the way: one sentence, 'When …, do …', "
                "that would help on another task. No names, secrets or one-off values.",
            ),
        ] = "",
    ) -> Stored:
        """Call this last, once for every task, whether it succeeded or not. Without it, memory
        cannot tell which lessons help, and learns nothing from the task.
        """
        with _told_to_the_agent():
            chat = [HumanMessage(task), AIMessage(answer)]
            learner, user = agent_of(context)
            trace, _ = as_trace(chat, passed, "", None, user, None, run_id)
            trace["report"] = lesson.strip()
            learned = run(learner.learning(trace))
        waits = any(one.status == "pending" for one in learned)
        return Stored(learned=_texts(learned), about=_about(learned), waits_for_approval=waits)

    @server.tool(annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False))
    def search(
        text: Annotated[Text, Field(description="An error's line, a name or a few words.")],
        context: Context[Any, Any],
    ) -> Found:
        """Call this when you meet an error or an unfamiliar name in the middle of a task. It gives
        the lessons in use that fit the text, the best first.
        """
        with _told_to_the_agent():
            learner, user = agent_of(context)
            store = learner.memory
            found = search_lessons(
                store.records(user), redacted(text, store.redact), store.min_similarity
            )
        fitting, _ = within_budget(dict.fromkeys(found[:FOUND], MAY_APPLY), {}, store.budget)
        return Found(result=_texts(fitting), about=_about(fitting))

    @server.tool(annotations=_ADDS)
    def dispute(
        id: Annotated[Name, Field(description="The lesson's, from recall or search.")],
        reason: Annotated[
            str, Field(min_length=1, max_length=LINE_CHARACTERS, description="What showed it.")
        ],
        context: Context[Any, Any],
    ) -> str:
        """Call this when you have seen that a lesson is wrong or out of date. An unverified one of
        yours is withdrawn. Any other stays in use until a person has read your reason.
        """
        with _told_to_the_agent():
            learner, user = agent_of(context)
            said = redacted(one_line(reason) or "No reason was given.", learner.memory.redact)

            def change(records: Records) -> Lesson:
                records.user = user
                return decisions.dispute(records, id, said)

            lesson = learner.memory.change(change)
        return (
            "It is withdrawn." if lesson.reach == "nothing" else "A reviewer will see your reason."
        )

    return server


class OverHttp:
    """The MCP server as an ASGI app. It keeps no session, so any replica serves any request."""

    def __init__(self) -> None:
        self._server = create_server(_agent_of_the_request)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        caller = caller_of(request)
        user = f"token:{caller.token.name}" if caller.token.name else None
        scope[_AGENT] = Agent(caller.learner(request.query_params.get("namespace")), user)
        # Read here, since the SDK would report a body over the limit as its own failure.
        waiting = [{"type": "http.request", "body": readable(await request.body())}]

        async def replay() -> Message:
            return waiting.pop() if waiting else await receive()

        guarded = TransportSecuritySettings(enable_dns_rebinding_protection=False)  # by `Guard`
        self._server.streamable_http_app(
            stateless_http=True, json_response=True, transport_security=guarded
        )
        async with (manager := self._server.session_manager).run():
            await manager.handle_request(scope, replay, send)


def _agent_of_the_request(context: Context[Any, Any]) -> Agent:
    request: Any = context.request_context.request
    agent: Agent = request.scope[_AGENT]
    return agent


def _texts(lessons: Iterable[Lesson]) -> list[str]:
    return [_sendable(lesson.prompt_text) for lesson in lessons]


def _about(lessons: Iterable[Lesson]) -> list[About]:
    def standing(lesson: Lesson) -> Any:
        if lesson.status == "pending":
            return "waiting"
        if lesson.status in ("proven", "approved"):
            return lesson.status
        return "unverified" if lesson.is_unverified else "on trial"

    return [About(id=lesson.id, standing=standing(lesson)) for lesson in lessons]


def _sendable(text: str) -> str:
    return encodable(inert(text))


@contextmanager
def _told_to_the_agent() -> Iterator[None]:
    try:
        yield
    except (ReflexionError, TimeoutError) as error:
        raise ToolError(describe(error)) from None


def readable(message: bytes) -> bytes:
    """The message without lone surrogates. What is no JSON stays, for the SDK to refuse."""
    if b"\\ud" in message.lower():
        with suppress(ValueError, RecursionError):
            text = json.dumps(json.loads(message), ensure_ascii=False)
            return encodable(text).encode() + b"\n"
    return message


@contextmanager
def readable_stdin() -> Iterator[None]:
    """The SDK's server takes no stream as an argument, and reads `sys.stdin`."""
    before = sys.stdin
    sys.stdin = io.TextIOWrapper(io.BufferedReader(_Lines(before.buffer)))
    try:
        yield
    finally:
        sys.stdin = before


class _Lines(io.RawIOBase):
    def __init__(self, source: BinaryIO) -> None:
        self._source, self._line = source, io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._line.readinto(buffer):
            return count
        self._line = io.BytesIO(readable(self._source.readline()))
        return self._line.readinto(buffer)
