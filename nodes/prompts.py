"""What the loop says to models. Every prompt ends with a user turn."""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage

from langgraph_reflexion.core.conversation import as_json, calls_in
from langgraph_reflexion.core.prompting import bullets, paragraphs, section, transcript, with_media
from langgraph_reflexion.core.result import AttemptRecord, Move, failures, feedback_on
from langgraph_reflexion.core.text import clip, one_line
from langgraph_reflexion.nodes.excerpt import excerpt

FEEDBACK_CHARACTERS = 3000
REFLECTIONS_SHOWN = 3
MOVES_SHOWN = 20


def hindsight(previous: AttemptRecord, attempts: Sequence[AttemptRecord], heading: str) -> str:
    """Short-term memory: the run's latest reflections, then what the checks said."""
    ordered = [*(attempt for attempt in attempts if attempt is not previous), previous]
    reflections = [attempt["reflection"] for attempt in ordered if attempt["reflection"]]
    standing = [said for attempt in ordered[:-1] if (said := feedback_on(attempt))]
    return paragraphs(
        section("Your notes:", bullets(reflections[-REFLECTIONS_SHOWN:], FEEDBACK_CHARACTERS)),
        section("A reviewer said earlier:", bullets(standing, FEEDBACK_CHARACTERS)),
        section(heading, feedback(previous)),
    )


def retry(previous: AttemptRecord, attempts: Sequence[AttemptRecord]) -> str:
    """The problems come last. With anything after them, a small model copies its answer."""
    return paragraphs(
        section("You did this:", moves(previous["trajectory"])),
        already_done(attempts),
        hindsight(previous, attempts, "Rewrite your answer to fix all of these problems:"),
    )


def already_done(attempts: Sequence[AttemptRecord]) -> str:
    calls = (x for attempt in attempts for x in calls_in(attempt["trajectory"]) if not x.failed)
    done = [f"{call.tool}({as_json(call.arguments)})" for call in calls][-MOVES_SHOWN:]
    heading = "These calls have taken effect. Do not repeat one that changes anything:"
    return section(heading, bullets(done, 300))


def feedback(attempt: AttemptRecord) -> str:
    lines = []
    for score in failures(attempt):
        text = score["feedback"].strip()
        missing = [said for said in score["mistakes"].values() if said not in text]
        text = "\n".join([text, *missing]).strip() or f"The check {score['name']} failed."
        lines.append(clip(text, FEEDBACK_CHARACTERS))
    return "\n".join(lines)


def moves(trajectory: Sequence[Move]) -> str:
    shown = [
        f"{clip(one_line(move['thought']), 600)}\n> {clip(move['action'], 300)}\n"
        f"{clip(one_line(move['observation']), 300)}".strip()
        for move in trajectory[-MOVES_SHOWN:]
    ]
    hidden = len(trajectory) - len(shown)
    return "\n".join([f"[{hidden} earlier steps left out]"] * bool(hidden) + shown)


def reflection(
    messages: Sequence[BaseMessage], attempt: AttemptRecord, criteria: Sequence[str]
) -> list[BaseMessage]:
    """It never says "you", since a model that is told of its own fault apologises."""
    text = paragraphs(
        "Review this attempt at a task.",
        section("Task:", transcript(messages)),
        section("Criteria:", "\n".join(criteria)),
        section("Advice given:", bullets([lesson["text"] for lesson in attempt["lessons"]])),
        section("Steps:", moves(attempt["trajectory"])),
        section("Answer:", excerpt(attempt) or "(none)"),
        section("It failed:", feedback(attempt)),
        "Write one line of two short sentences, and no code. First say what went wrong. Then say "
        'what to do, starting with "Next time".',
    )
    return [with_media(text, messages)]
