"""Get the model's reply. An answer is checked before the user has it, and may be sent back."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp

from langgraph_reflexion.core.conversation import full_text, task_of
from langgraph_reflexion.core.result import AttemptRecord
from langgraph_reflexion.core.steps import Step, Steps
from langgraph_reflexion.graphs.middleware.backlog import log_failure
from langgraph_reflexion.graphs.middleware.runs import Run
from langgraph_reflexion.memory import Lesson
from langgraph_reflexion.memory.recall.prompt import Addition, advice_section
from langgraph_reflexion.memory.recall.thread import Prompt, Thread, is_empty, key_of
from langgraph_reflexion.models.providers import caching
from langgraph_reflexion.models.wrappers import Model
from langgraph_reflexion.nodes.evaluators.grading import Grader, grade_trace
from langgraph_reflexion.nodes.evaluators.protocol import Attempt
from langgraph_reflexion.nodes.retrying.prompts import (
    ReflectorContext,
    excerpt,
    going_on,
)
from langgraph_reflexion.nodes.retrying.reflecting import reflect
from langgraph_reflexion.nodes.streams import quietly

Reflector = Model | Callable[..., Any]


@dataclass(frozen=True)
class AnswerCheck:
    """The loop's evaluators and reflector, for a reply that would end the run."""

    graders: Sequence[Grader]
    reflector: Reflector | None
    max_attempts: int

    def replying(
        self,
        own: Run,
        thread: Thread,
        request: ModelRequest[Any],
        handler: Callable[[Any], Any],
        later: Sequence[Lesson],
    ) -> Steps[ModelResponse[Any]]:
        """The model's next reply. Answers that fail stay in its prompt, and out of the chat.

        Args:
            later: Lessons for the error that it has just had.
        """
        mark, checks = own.saved["mark"], self.max_attempts > 1
        advice, added = thread.additions.get(mark.get("added", "")), list(own.added)
        texts = [lesson.prompt_text for lesson in later]
        inserted: Addition = {"opening": [], "before": "", "after": advice_section(texts)}
        while True:
            prompt = thread.prompt(mark["run"], advice, None if is_empty(inserted) else inserted)
            marks: dict[str, Any] = {"sent": prompt.sent}
            marks |= {} if is_empty(inserted) else {"inserted": key_of(inserted)}
            marks |= {"later": [lesson.id for lesson in later]} if later else {}
            advised = _advised(request, prompt)
            with caching(advised.messages), quietly() if checks else nullcontext():
                response: ModelResponse[Any] = yield Step(*[partial(handler, advised)] * 2)
                result = own.replied(thread.owner, marks, request, response)
                calls = any(
                    getattr(x, "tool_calls", None) or getattr(x, "invalid_tool_calls", None)
                    for x in result
                )
                turns = []
                if checks and (response.structured_response is not None or not calls):
                    told = full_text(request.system_message) if request.system_message else ""
                    turns = yield from self._sending_back(
                        own, request.model, told, bool(request.tools)
                    )
            if not turns:
                break
            inserted = {**inserted, "retry": [*inserted.get("retry", ()), *turns]}
            own.added = list(added)
        if not is_empty(inserted):
            own.saved = {**own.saved, "additions": {**thread.additions, key_of(inserted): inserted}}
        return replace(response, result=result)

    def _sending_back(
        self, run: Run, model: Model, instructions: str, has_tools: bool
    ) -> Steps[list[str]]:
        """Grade the run's answer. If it must be mended, return it and the feedback as turns."""
        trace, earlier = run.trace(is_draft=True), run.saved.get("failed", [])
        yield from grade_trace(trace, self.graders, run.asked, run.state)
        attempt = run.graded = trace["attempts"][-1]
        if trace["passed"] is not False or len(earlier) + 1 >= self.max_attempts:
            return []
        criteria = [x.criteria for x in self.graders if x.applies(run.task_data) and x.criteria]
        setting = ReflectorContext(instructions, criteria, has_tools)
        attempt["reflection"] = yield from self._reflecting(run, attempt, model, setting)
        run.saved, run.graded = {**run.saved, "failed": [*earlier, attempt]}, None
        return [excerpt(attempt) or "(no answer)", going_on(attempt, [*earlier, attempt])]

    def _reflecting(
        self, run: Run, record: AttemptRecord, model: Model, setting: ReflectorContext
    ) -> Steps[str | None]:
        attempt = Attempt(
            task=task_of(run.asked),
            messages=list(run.asked),
            data=run.task_data,
            answer=record["answer"],
            trajectory=record["trajectory"],
            state=run.state,
            number=record["number"],
        )
        try:
            return (yield from reflect(self.reflector or model, attempt, record, setting))
        except GraphBubbleUp:
            raise
        except Exception as error:
            log_failure("The reflector failed, so only the raw feedback is used", error)
            return None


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
