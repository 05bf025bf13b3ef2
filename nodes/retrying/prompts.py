"""The text of the prompts for a retry and for a reflection."""

from collections.abc import Sequence
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from langgraph_reflexion.core.attempts import latest
from langgraph_reflexion.core.conversation import calls_in
from langgraph_reflexion.core.prompting import (
    advice_lines,
    bullets,
    inert,
    paragraphs,
    section,
    transcript,
    with_media,
)
from langgraph_reflexion.core.result import AttemptRecord, Move, failures, feedback_on
from langgraph_reflexion.core.text import clip, one_line
from langgraph_reflexion.models.meter import warn
from langgraph_reflexion.nodes.retrying.strategies import specific_feedback

ANSWER_CHARACTERS = 32_000
FEEDBACK_CHARACTERS = 3000
REFLECTIONS_SHOWN = 3
MOVES_SHOWN = 20


class ReflectorContext(NamedTuple):
    """What the reflector is told of the actor and its checks."""

    instructions: str = ""
    criteria: Sequence[str] = ()
    has_tools: bool = False


def hindsight(previous: AttemptRecord, attempts: Sequence[AttemptRecord], heading: str) -> str:
    """The run's latest reflections, a reviewer's earlier feedback, and why `previous` failed."""
    ordered = [*(attempt for attempt in attempts if attempt is not previous), previous]
    reflections = [attempt["reflection"] for attempt in ordered if attempt["reflection"]]
    from_reviewer = [said for attempt in ordered[:-1] if (said := feedback_on(attempt))]
    return paragraphs(
        notes(reflections[-REFLECTIONS_SHOWN:]),
        section("A reviewer said earlier:", bullets(from_reviewer, FEEDBACK_CHARACTERS)),
        section("The checks found:", _facts(previous)),
        section(heading, feedback(previous)),
    )


def notes(texts: Sequence[str]) -> str:
    return section("Your notes:", bullets(texts, FEEDBACK_CHARACTERS))


def for_a_fresh_start(attempts: Sequence[AttemptRecord]) -> list[str]:
    """The latest reflections, or else the latest feedback, and all that a reviewer has said."""
    reflections = [attempt["reflection"] for attempt in attempts if attempt["reflection"]]
    from_reviewer = [said for attempt in attempts if (said := feedback_on(attempt))]
    own = reflections[-REFLECTIONS_SHOWN:] or specific_feedback(latest(attempts))
    return list(dict.fromkeys([*own, *from_reviewer]))


def retry(previous: AttemptRecord, attempts: Sequence[AttemptRecord]) -> str:
    """The request to repair `previous`.

    The problems come last: with anything after them, a small model copies its old answer.
    """
    return paragraphs(
        section("You did this:", _moves(previous["trajectory"])),
        already_done(attempts),
        hindsight(previous, attempts, "Rewrite your answer to fix all of these problems:"),
    )


def going_on(previous: AttemptRecord, attempts: Sequence[AttemptRecord]) -> str:
    """The request to an agent to mend `previous` in the same conversation."""
    mend = "Make any call that is still needed, and then answer the user again. Fix all of this:"
    unseen = "The user has not seen that answer, since it failed a check."
    return inert(paragraphs(unseen, already_done([previous]), hindsight(previous, attempts, mend)))


def already_done(attempts: Sequence[AttemptRecord]) -> str:
    """The calls that succeeded in earlier attempts."""
    calls = (x for attempt in attempts for x in calls_in(attempt["trajectory"]) if not x.failed)
    done = [call.action for call in calls][-MOVES_SHOWN:]
    heading = "These calls have taken effect. Do not repeat one that changes anything:"
    return section(heading, bullets(done, 300))


def excerpt(attempt: AttemptRecord) -> str:
    """The answer, cut with a warning if it is long enough to overflow a later prompt."""
    answer = attempt["answer"]
    if len(answer) > ANSWER_CHARACTERS:
        warn(
            f"Attempt {attempt['number']} has {len(answer):,} characters. "
            f"In later prompts it is cut to {ANSWER_CHARACTERS:,}."
        )
    return clip(answer, ANSWER_CHARACTERS).strip()


def feedback(attempt: AttemptRecord) -> str:
    """What each failed check said, with any mistake that its feedback leaves out."""
    lines = []
    for score in failures(attempt):
        text = score["feedback"].strip()
        missing = [said for said in score["mistakes"].values() if said not in text]
        text = "\n".join([text, *missing]).strip() or f"The check {score['name']} failed."
        lines.append(clip(text, FEEDBACK_CHARACTERS))
    return "\n".join(lines)


def _facts(attempt: AttemptRecord) -> str:
    found = (score["facts"] for score in failures(attempt) if "facts" in score)
    return "\n".join(clip(text, FEEDBACK_CHARACTERS) for text in found)


def _moves(trajectory: Sequence[Move]) -> str:
    shown = [
        f"{clip(one_line(move['thought']), 600)}\n> {clip(move['action'], 300)}\n"
        f"{clip(one_line(move['observation']), 300)}".strip()
        for move in trajectory[-MOVES_SHOWN:]
    ]
    hidden = len(trajectory) - len(shown)
    return "\n".join([f"[{hidden} earlier steps left out]"] * bool(hidden) + shown)


def reflection(
    messages: Sequence[BaseMessage], attempt: AttemptRecord, setting: ReflectorContext
) -> list[BaseMessage]:
    """The reflector's prompt. It avoids "you", since a model told of its own fault apologises."""
    acts = setting.has_tools or any(move["observation"] for move in attempt["trajectory"])
    text = paragraphs(
        "Review this attempt at a task.",
        section("Instructions:", clip(setting.instructions, FEEDBACK_CHARACTERS)),
        section("Task:", transcript(messages)),
        section("Criteria:", "\n".join(setting.criteria)),
        section("Advice given:", advice_lines([lesson["text"] for lesson in attempt["lessons"]])),
        section("Steps:", _moves(attempt["trajectory"])),
        section("Answer:", excerpt(attempt) or "(none)"),
        "" if acts else "The next attempt cannot run, test or look up anything.",
        section("It failed:", "\n".join(filter(None, [feedback(attempt), _facts(attempt)]))),
        "Write one line of two short sentences, and no code block. First say which part of the "
        'answer caused that. Then say exactly what to do instead, starting with "Next time".',
    )
    return [with_media(text, messages)]
