"""The support agent of docs/production.md. Its refunds are only pretended."""

import os
import re

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.runnables import Runnable
from langchain_core.tools import StructuredTool, ToolException

from langgraph_reflexion.models import load_model
from langgraph_reflexion.nodes import Attempt


def refund(order: str) -> str:
    """Refund an order."""
    if not re.fullmatch(r"ORD-\d+", order):
        raise ToolException(
            f"Error: no order {order!r}. Order ids have the form ORD-<number>."
        )
    return "Refunded."


def agent(*middleware: AgentMiddleware) -> Runnable:
    """Build it, on the embedded model by default."""
    model = load_model(os.environ.get("REFLEXION_MODEL") or "local")
    tool = StructuredTool.from_function(refund, handle_tool_error=True)
    return create_agent(model, [tool], middleware=middleware)


def at_once(attempt: Attempt) -> bool:
    """The first call refunds the order."""
    return [move["observation"] for move in attempt.trajectory] == ["Refunded."]


def redact(text: str) -> str:
    """Take out card numbers."""
    return re.sub(r"\d{13,19}", "[card]", text)
