"""A support agent whose model reads only its prompt. It gets a tool's format wrong until told."""

import re
import uuid

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import StructuredTool, ToolException

from langgraph_reflexion.graphs import Limits
from langgraph_reflexion.memory import Learner
from langgraph_reflexion.models import ScriptedChatModel

REPEATING = Limits(repeatable_tools="all")


def calling(name, /, **arguments):
    return AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": str(uuid.uuid4())}])


def served(request, *calls):
    """A chat up to its answer, from each call's tool, arguments and result."""
    chat = [HumanMessage(request)]
    for tool, arguments, result in calls:
        call = calling(tool, **arguments)
        chat += [call, ToolMessage(result, tool_call_id=call.tool_calls[0]["id"])]
    return chat


def clerk(prompt):
    if isinstance(prompt[-1], ToolMessage) and prompt[-1].status != "error":
        return "The money is on its way."
    asked = [message.text for message in prompt if isinstance(message, HumanMessage)]
    if not (numbers := re.findall(r"order (\d+)", " ".join(asked))):
        return "Which order?"
    knows = any("ORD-" in message.text for message in prompt)
    return calling("refund", order="ORD-" * knows + numbers[-1])


def refund_tool(refunds):
    def refund(order: str) -> str:
        """Refund an order."""
        if not order.startswith("ORD-"):
            raise ToolException(f"Error: no order {order!r}. Order ids start with ORD-.")
        refunds.append(order)
        return "Refunded."

    return StructuredTool.from_function(refund, handle_tool_error=True)


def support_agent(*middleware, refunds=None, model=None, **options):
    tools = [refund_tool([] if refunds is None else refunds)]
    return create_agent(model or ScriptedChatModel(clerk), tools, middleware=middleware, **options)


def tool_errors(output):
    return sum(getattr(message, "status", "") == "error" for message in output["messages"])


def teach(store, request, *calls):
    """Gives the store a procedure."""
    Learner(store).learn([*served(request, *calls), AIMessage("Done.")], passed=True)
