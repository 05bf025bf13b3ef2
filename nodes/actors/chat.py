"""A chat model or a function as an actor."""

from collections.abc import Callable
from typing import Any, cast

from langchain_core.messages import BaseMessage

from langgraph_reflexion.core.conversation import as_json
from langgraph_reflexion.core.conversation.endings import check_ending, is_cut_off
from langgraph_reflexion.core.errors import EmptyReplyError, InputError
from langgraph_reflexion.core.steps import Steps, call
from langgraph_reflexion.models.asking import reply_to, text_of
from langgraph_reflexion.models.meter import origin, warn
from langgraph_reflexion.models.wrappers import Model, sampling
from langgraph_reflexion.nodes.actors.protocol import Brief, BuiltInActor, Draft


class ModelActor(BuiltInActor):
    """Asks a chat model. The `reminder` ends the prompt of each repair."""

    def __init__(self, model: Model, reminder: str = "") -> None:
        self.model, self._reminder = model, reminder

    def steps(self, brief: Brief, /) -> Steps[Draft]:
        prompt = brief.prompt(closing=self._reminder if brief.previous else "")
        reply = yield from reply_to(model_for(brief, self.model), prompt)
        if getattr(reply, "tool_calls", None) and not reply.text:
            raise InputError("The model called a tool. To run tools, pass an agent as the actor.")
        if not isinstance(reply, str | BaseMessage | Draft | None):  # a parser made it
            return Draft(as_json(reply), state={"structured_response": reply})
        return as_draft(reply, brief)


class FunctionActor(BuiltInActor):
    """Calls a function with the prompt's messages."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def steps(self, brief: Brief, /) -> Steps[Draft]:
        return as_draft((yield from call(self.function, brief.prompt())), brief)


def model_for(brief: Brief, model: Model) -> Model:
    """The model, with sampling on if this attempt must differ from an earlier one."""
    return sampling(model) if brief.resampling else model


def as_draft(reply: Any, brief: Brief) -> Draft:
    """The draft for a reply. Raises if the reply was refused or is empty."""
    if not isinstance(reply, str | BaseMessage):
        return cast(Draft, reply)  # the `actor` node refuses anything but a Draft
    cut_off = check_reply(reply, brief)
    if not (answer := text_of(reply)).strip():
        cause = ": it reached the token limit before any answer" if cut_off else ""
        raise EmptyReplyError(f"The reply was empty{cause}.")
    return Draft(answer)


def check_reply(reply: BaseMessage | str, brief: Brief) -> bool:
    """Raise if the reply was refused. Warn, and return `True`, if it was cut off."""
    check_ending(message := origin(reply))
    if cut_off := is_cut_off(message):
        number = len(brief.attempts) + brief.candidate + 1
        warn(f"Attempt {number} was cut off at the model's token limit.")
    return cut_off
