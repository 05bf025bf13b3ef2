"""A person's feedback, word for word: for similar tasks as a reflection, or as a house rule."""

from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.prompting import with_feedback
from langgraph_reflexion.core.result import REVIEW, feedback_on
from langgraph_reflexion.memory.learning import FeedbackReach, Learning


def keep_feedback(learning: Learning) -> None:
    trace, reach = learning.trace, learning.feedback_reach
    # Within a run, feedback for similar tasks is part of its attempt's reflection.
    reviews = [feedback_on(attempt) for attempt in learning.attempts if reach == "all"]
    complaint = None if trace["passed"] else trace["feedback"]  # praise says nothing to follow
    for said in filter(None, [*reviews, complaint]):
        fields = {"id": feedback_id(trace["task_id"], said, reach), "failure": said}
        if reach == "all":
            fields |= {"kind": "rule", "text": said, "status": "proven", "author": "person"}
        else:
            text = with_feedback(trace["reflection"], said)
            fields |= {"kind": "reflection", "text": text, "status": "trial", "check": REVIEW}
        learning.create("a person's feedback", house=reach == "all", **fields)


def feedback_id(task_id: str, said: str, reach: FeedbackReach) -> str:
    return digest(said) if reach == "all" else digest(task_id, said)
