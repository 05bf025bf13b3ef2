"""`LessonMiddleware`: recall into an agent's prompt, and learn once it has answered."""

import time
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from concurrent.futures import wait
from contextlib import suppress
from contextvars import Context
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
from langchain_core.tools import BaseTool
from langgraph.types import Command

from langgraph_reflexion.core.conversation import full_text
from langgraph_reflexion.core.errors import InputError, StoreError
from langgraph_reflexion.core.steps import Step, Steps, arun, run
from langgraph_reflexion.core.threads import detach
from langgraph_reflexion.graphs.middleware.answers import AnswerCheck, Reflector
from langgraph_reflexion.graphs.middleware.backlog import EXIT_SECONDS, Backlog, log_failure
from langgraph_reflexion.graphs.middleware.calls import Gate, repeated, sent_back
from langgraph_reflexion.graphs.middleware.endings import watchers
from langgraph_reflexion.graphs.middleware.runs import Run, Saved, starting
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.memory.learner import as_learner
from langgraph_reflexion.memory.learning.intake import as_trace
from langgraph_reflexion.memory.recall.procedures import copied, refusal
from langgraph_reflexion.memory.recall.thread import Thread
from langgraph_reflexion.models.names import as_model
from langgraph_reflexion.models.providers import takes_made_up_calls
from langgraph_reflexion.models.wrappers import Model
from langgraph_reflexion.nodes.evaluators.grading import Evaluators, grade_trace, graders, listed
from langgraph_reflexion.nodes.policy import Tenant, caller_of

Response = ModelResponse[Any] | ExtendedModelResponse[Any]


class LessonState(AgentState[Any]):
    reflexion_advice: NotRequired[Annotated[dict[str, Saved], PrivateStateAttr, or_]]  # by name


class LessonMiddleware(AgentMiddleware[Any, Any]):
    """Gives an agent a memory, and checks its calls and its answer. It adds no node.

    Args:
        memory: A store, or a `Learner` with one. With `store.frozen()`, it only recalls.
        model: Words rules, reflects on failures and by default judges, after the reply.
        evaluators: As in `create_reflexion`. Without any, tool errors and feedback teach.
        max_attempts: Above 1, an answer that fails the evaluators goes back to the agent unseen.
        reflector: Explains such a failure, as in `create_reflexion`. By default `model`, or else
            the agent's.
        irreversible_tools: The names of tools whose first call is sent back with their lessons.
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
        max_attempts: int = 1,
        reflector: Reflector | str | None = None,
        irreversible_tools: Collection[str] = (),
        tenant: Tenant | None = None,
        timeout: float = 5.0,
        backlog: int = 1000,
    ) -> None:
        for name, value in (("timeout", timeout), ("backlog", backlog)):
            if type(value) not in (int, float) or not value > 0:
                raise InputError(f"{name} is {value!r}. Use a number above 0.")
        if tenant is not None and not callable(tenant):
            raise InputError(f"tenant is {tenant!r}. Use a function from a user to a namespace.")
        names = irreversible_tools
        if (
            isinstance(names, str)
            or not isinstance(names, Collection)
            or not all(isinstance(x, str) for x in names)
        ):
            raise InputError(f"irreversible_tools is {names!r}. Use a list of the tools' names.")
        self._gate = Gate(set(names), timeout)
        own = None if model is None else as_model(model, "model")
        self.state_schema = new_class("State", (self.state_schema, LessonState))  # and a subclass's
        self.learner = as_learner(memory, own, "similar")
        self._graders = graders(evaluators, own or self.learner.model) if listed(evaluators) else []
        if type(max_attempts) is not int or max_attempts < 1:
            raise InputError(f"max_attempts is {max_attempts!r}. Use a whole number from 1.")
        if max_attempts > 1 and not self._graders:
            raise InputError(
                "max_attempts above 1 needs evaluators, to tell that an answer failed."
            )
        if reflector is not None and not callable(reflector):
            reflector = as_model(reflector, "reflector")
        self._answers = AnswerCheck(
            self._graders, reflector or own or self.learner.model, max_attempts
        )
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
        additions = own.saved["additions"]
        thread = Thread(request.messages, self.name, additions)
        if shown := {x for addition in additions.values() for x in addition.get("stand_ins", ())}:
            real = (
                copied(full_text(request.system_message), shown)
                if request.system_message
                else set()
            )
            own.saved = {**own.saved, "stand_ins": sorted(shown - real)}
        memory = self.learner.memory.scoped(own.caller.namespace)
        later = yield from self._gate.advising(memory, own.caller.user, thread)
        response = yield from self._answers.replying(own, thread, request, handler, later)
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
        call, messages = request.tool_call, state["messages"]
        if shown and (said := refusal(call, shown, messages)):
            return sent_back(call, said)
        if saved and (done := repeated(call, request.tool, saved.get("failed", []))):
            return done
        memory, user = self.learner.memory, None
        with suppress(InputError):  # a run with bad settings goes without advice, but not unguarded
            runtime: Any = request.runtime
            caller = caller_of(runtime, memory.namespace, self._tenant)
            memory, user = memory.scoped(caller.namespace), caller.user
        if result := (yield from self._gate.checking(memory, user, messages, call)):
            return result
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
        if own.answered and not trace["attempts"][-1]["scores"]:
            yield from grade_trace(trace, self._graders, own.asked, own.state)
        yield from self.learner.scoped(own.caller.namespace).learning(trace, began=own.began)
