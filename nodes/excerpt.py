"""How much of an attempt's answer a later prompt shows."""

from langgraph_reflexion.core.result import AttemptRecord
from langgraph_reflexion.core.text import clip
from langgraph_reflexion.models.meter import warn

ANSWER_CHARACTERS = 32_000


def excerpt(attempt: AttemptRecord) -> str:
    """The answer or, with a warning, its start and end: a runaway would overflow the context."""
    answer = attempt["answer"]
    if len(answer) > ANSWER_CHARACTERS:
        warn(
            f"Attempt {attempt['number']} has {len(answer):,} characters. "
            f"In later prompts it is cut to {ANSWER_CHARACTERS:,}."
        )
    return clip(answer, ANSWER_CHARACTERS).strip()
