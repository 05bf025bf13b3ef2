"""Find the message behind a reply, which says how the reply ended."""

from langchain_core.messages import BaseMessage

from langgraph_reflexion.models.meter import current_meter


def origin(reply: object) -> BaseMessage | None:
    """The message behind a reply. For bare text, that is the last model reply that contains it."""
    if isinstance(reply, BaseMessage):
        return reply
    last = current_meter().last_reply
    return last if last and isinstance(reply, str) and reply.strip() in last.text else None
