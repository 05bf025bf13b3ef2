"""The one reader of conversations: who asked what, which tools ran, and what the user was told."""

from langgraph_reflexion.core.conversation.answers import Answer, answer_in, is_notice
from langgraph_reflexion.core.conversation.calls import (
    ToolCall,
    ToolFailed,
    calls_in,
    found_nothing,
    judged,
    leaves,
    reports_failure,
    trajectory,
)
from langgraph_reflexion.core.conversation.messages import full_text, own_words
from langgraph_reflexion.core.conversation.reading import as_messages
from langgraph_reflexion.core.conversation.requests import (
    closing_place,
    exchange,
    last_request,
    request_of,
    request_places,
    run_id_of,
    task_id_of,
    task_of,
)
from langgraph_reflexion.core.text import as_json

__all__ = [
    "Answer",
    "ToolCall",
    "ToolFailed",
    "answer_in",
    "as_json",
    "as_messages",
    "calls_in",
    "closing_place",
    "exchange",
    "found_nothing",
    "full_text",
    "is_notice",
    "judged",
    "last_request",
    "leaves",
    "own_words",
    "reports_failure",
    "request_of",
    "request_places",
    "run_id_of",
    "task_id_of",
    "task_of",
    "trajectory",
]
