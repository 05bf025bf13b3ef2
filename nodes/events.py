"""The JSON events of `stream_mode="custom"`."""

from typing import Any, Literal

from langgraph.config import get_stream_writer

from langgraph_reflexion.nodes.state import State

EventType = Literal["recalled", "attempt", "scored", "reflected", "finished"]


def emit(type: EventType, state: State, attempt: int, **fields: Any) -> None:
    """Stream an event about the attempt with this number."""
    get_stream_writer()({"type": type, "run_id": state["run"]["id"], "attempt": attempt, **fields})
