"""`LessonMiddleware`: recall into an agent's prompt, and learn once it has answered."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import wait
from contextvars import Context
from dataclasses import replace
from functools import partial
from operator import or_
from types import new_class
from typing import Annotated, Any, NotRequired
from weakref import WeakValueDictionary

from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.types import Command

from langgraph_reflexion.core.conversation import full_text
from langgraph_reflexion.core.errors import InputError, StoreError
from langgraph_reflexion.core.steps import Step, Steps, arun, run
from langgraph_reflexion.core.threads import detach
from langgraph_reflexion.graphs.middleware.backlog import EXIT_SECONDS, Backlog, log_failure
from langgraph_reflexion.graphs.middleware.endings import watchers
from langgraph_reflexion.graphs.middleware.runs import Run, Saved, starting
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.memory.learner import as_learner
from langgraph_reflexion.memory.learning.intake import as_trace
from langgraph_reflexion.memory.recall.procedures import copied, refusal
from langgraph_reflexion.memory.recall.thread import Prompt, Thread
from langgraph_reflexion.models.names import as_model
from langgraph_reflexion.models.providers import caching, takes_made_up_calls
from langgraph_reflexion.models.wrappers import Model
from langgraph_reflexion.nodes.evaluators.grading import Evaluators, grade_trace, graders, listed
from langgraph_reflexion.nodes.policy import Tenant, caller_of

Response = ModelResponse[Any] | ExtendedModelResponse[Any]


class LessonState(AgentState[Any]):
    reflexion_advice: NotRequired[Annotated[dict[str, Saved], PrivateStateAttr, or_]]  # by name


class LessonMiddleware(AgentMiddleware[Any, Any]):
    """Gives an agent a memory. It never retries, and adds no node.

    Args:
        memory: A store, or a `Learner` with one. With `store.frozen()`, it only recalls.
        model: Words rules, reflects on failures and by default judges, after the reply.
        evaluators: As in `create_reflexion`. Without any, tool errors and feedback teach.
        tenant: On a server, a function from the authenticated user to a namespace that several
            users share. Without it, each of them has their own.
        timeout: The seconds that a request waits for a store that does not answer.
        backlog: How many runs may wait to be learned from. Further ones are dropped.

    Example:
        >>> from langchain.agents import create_agent
        >>> from langgraph_reflexion.models import ScriptedChatModel
        >>> model, store = ScriptedChatModel(["5 €"]), LessonStore()
        >>> _ = store.add("Give amounts in euros.")
        >>> agent = create_agent(model, [], middleware=[LessonMiddleware(store)])
        >>> _ = agent.invoke({"messages": "What does shipping cost?"})
        >>> "in euros" in model.calls[0][-1].text
        True
    """

    def __init__(
        self,
        memory: LessonStore | Learner,
        model: Model | str | None = None,
        *,
        evaluators: Evaluators = (),
        tenant: Tenant | None = None,
        timeout: float = 5.0,
        backlog: int = 1000,
    ) -> None:
        for name, value in (("timeout", timeout), ("backlog", backlog)):
            if type(value) not in (int, float) or not value > 0:
                raise InputError(f"{name} is {value!r}. Use a number above 0.")
        if tenant is not None and not callable(tenant):
            raise InputError(f"tenant is {tenant!r}. Use a function from a user to a namespace.")
        own = None if model is None else as_model(model, "model")
        self.state_schema = new_class("State", (self.state_schema, LessonState))  # and a subclass's
        self.learner = as_learner(memory, own, "similar")
        self._graders = graders(evaluators, own or self.learner.model) if listed(evaluators) else []
        self._tenant, self._timeout, self._backlog = tenant, timeout, Backlog(backlog)
        self._unlearned = WeakValueDictionary[str, Run]()  # for as long as they are queued
        self.learner.memory.warm_up()
        self._before_closing = partial(self._backlog.wait, EXIT_SECONDS)
        self.learner.memory.database.before_closing.add(self._before_closing)

    def flush(self, timeout: float | None = None) -> bool:
        """Wait until every run so far is learned from. Returns whether that was in time."""
        return self._backlog.wait(timeout)

    def feedback(
        self,
        conversation: Sequence[Any] | Mapping[str, Any],
        *,
        passed: bool | None = None,
        feedback: str = "",
        correction: str | None = None,
        user: str | None = None,
        by: str | None = None,
        namespace: str | None = None,
    ) -> None:
        """Store a person's word on a run, given the agent's output or its messages.

        The arguments are those of `Learner.learn`, and the run's `namespace` if it had its own.
        It is stored before this returns. Only a model's reflection on it comes later.
        """
        trace, _ = as_trace(conversation, passed, feedback, correction, user, None, by=by)
        learner = self.learner.scoped(namespace) if namespace else self.learner
        began, is_done = time.time(), True
        if own := self._unlearned.get(trace.get("request_id") or ""):
            trace["run_id"], trace["user"] = own.id, trace["user"] or own.caller.user
        # The chat's queued runs go first, since a grade counts for their draws.
        earlier = map(self._unlearned.get, trace.get("earlier_draws", ()))
        if queued := list(filter(None, (*earlier, own))):
            learning = detach(partial(Context().run, self._learn, *queued))
            is_done = bool(wait([learning], self._timeout).done)
        try:
            run(learner.learning(trace, may_ask=lambda: False, began=began))
        except (StoreError, TimeoutError) as error:
            log_failure("Feedback could not be stored, and waits for one more try", error)
            is_done = False
        if learner.model or not is_done:
            self._backlog.add(partial(run, learner.learning(trace, began=began)))

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[Any], ModelResponse[Any]]
    ) -> Response:
        return run(self._calling_the_model(request, handler))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[Any], Awaitable[ModelResponse[Any]]]
    ) -> Response:
        return await arun(self._calling_the_model(request, handler))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Any:
        return run(self._calling_a_tool(request, handler))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Any:
        return await arun(self._calling_a_tool(request, handler))

    def _calling_the_model(
        self, request: ModelRequest[Any], handler: Callable[[Any], Any]
    ) -> Steps[Response]:
        own = yield from self._run_of(request, request.messages, request.tools, request.model)
        if own is None:
            bare: Response = yield Step(*[partial(handler, request)] * 2)
            return bare
        own.see(request.state)
        mark, additions = own.saved["mark"], own.saved["additions"]
        thread = Thread(request.messages, self.name, additions)
        prompt = thread.prompt(mark["run"], additions.get(mark.get("added", "")))
        advised = _advised(request, prompt)
        if shown := {x for addition in additions.values() for x in addition.get("stand_ins", ())}:
            real = (
                copied(full_text(request.system_message), shown)
                if request.system_message
                else set()
            )
            own.saved = {**own.saved, "stand_ins": sorted(shown - real)}
        with caching(advised.messages):
            response: ModelResponse[Any] = yield Step(*[partial(handler, advised)] * 2)
        response = replace(response, result=own.replied(self.name, prompt.sent, request, response))
        if watchers() is None:  # so the reply is the last that will be heard of this run
            own.stopped({"messages": [*own.asked, *own.added]})
        if not own.leaves_a_trace or self._saved(request.state) == own.saved:
            return response
        saving: Command[Any] = Command(update={"reflexion_advice": {self.name: own.saved}})
        return ExtendedModelResponse(response, saving)

    def _calling_a_tool(
        self, request: ToolCallRequest, handler: Callable[[Any], Any]
    ) -> Steps[Any]:
        """A resumed run may end with its tools, and call no model."""
        state, saved = request.state, self._saved(request.state)
        if saved and self.name not in (watchers() or {}):
            yield from self._run_of(request, state["messages"], [], None)
        shown = saved.get("stand_ins") if saved else None
        if shown and (said := refusal(call := request.tool_call, shown, state["messages"])):
            return ToolMessage(said, tool_call_id=call["id"], name=call["name"], status="error")
        return (yield Step(*[partial(handler, request)] * 2))

    def _saved(self, state: Mapping[str, Any]) -> Saved | None:
        saved: Saved | None = state.get("reflexion_advice", {}).get(self.name)
        return saved

    def _run_of(
        self,
        request: ModelRequest[Any] | ToolCallRequest,
        shown: Sequence[Any],
        tools: Sequence[Any],
        model: Model | None,
    ) -> Steps[Run | None]:
        """The request's run, started if need be. `shown` is what other middleware has left."""
        state, watching = request.state, watchers()
        watching = {} if watching is None else watching
        if self.name not in watching:
            try:
                runtime: Any = request.runtime  # a tool's has the same context and server_info
                caller = caller_of(runtime, self.learner.memory.namespace, self._tenant)
                learner, before = self.learner.scoped(caller.namespace), self._saved(state)
                thread = Thread(shown, self.name, before["additions"] if before else {})
                names = [x.name for x in tools if isinstance(x, BaseTool)]
                as_turns = model is not None and takes_made_up_calls(model)
                with self._backlog.giving_way():
                    asked, saved, advice = yield from starting(
                        learner,
                        caller.user,
                        state["messages"],
                        thread,
                        before,
                        names,
                        as_turns,
                        self._timeout,
                    )
                if advice and (advice.holdout or advice.user or advice.earlier):
                    self._backlog.add(partial(run, learner.drawing(advice)))
            except Exception as error:
                log_failure("A run goes without memory", error)
                return None
            watching.setdefault(self.name, Run(saved, caller, asked, self._ended)).see(state)
        own: Run = watching[self.name]
        return own

    def _ended(self, own: Run) -> None:
        if not self.learner.memory.is_frozen:
            self._unlearned[own.id], own.is_learned = own, False
            self._backlog.add(partial(self._learn, own))

    def _learn(self, *runs: Run) -> None:
        """Grade and learn from each run once, whether its turn has come or feedback needs it."""
        for own in runs:
            with own.learning:
                if own.is_learned:
                    continue
                own.is_learned = True
                try:
                    run(self._learning(own))
                except Exception as error:
                    log_failure("A run could not be learned from", error)

    def _learning(self, own: Run) -> Steps[None]:
        trace = own.trace()
        if own.answered:
            yield from grade_trace(trace, self._graders, own.asked, own.state)
        yield from self.learner.scoped(own.caller.namespace).learning(trace, began=own.began)


def _advised(request: ModelRequest[Any], prompt: Prompt) -> ModelRequest[Any]:
    notes = prompt.tool_notes
    tools = [
        tool.model_copy(update={"description": f"{tool.description} {notes[tool.name]}"})
        if isinstance(tool, BaseTool) and tool.name in notes
        else tool
        for tool in request.tools
    ]
    messages: list[Any] = prompt.messages
    return request.override(messages=messages, tools=tools)
