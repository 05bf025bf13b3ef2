"""Examples: a task with its right answer. Wrong ones mislead a model even when marked as wrong."""

from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.memory.learning import Learning

EXAMPLE_CHARACTERS = 4000  # of task and answer: an example cut short would be a wrong one


def keep_example(learning: Learning) -> None:
    """A task has one example. A person's correction replaces it, and a failure withdraws it."""
    trace, correction = learning.trace, learning.trace["correction"]
    if not (learning.keeps_examples or correction):
        return
    known = learning.records.lesson(id := digest("example", trace["task_id"], trace["task"]))
    refuted = known and known.text == trace["answer"] and trace["passed"] is False
    if known and refuted and known.author == "model":
        known = learning.change(known, "the same answer failed", status="retired")

    right = correction or (trace["answer"] if trace["passed"] else None)
    if not right:
        return
    fits = trace["task"].strip() and len(trace["task"] + right) <= EXAMPLE_CHARACTERS
    if learning.keeps_examples and fits:
        if correction or not known or (known.status == "retired" and known.text != right):
            author, status = ("person", "proven") if correction else ("model", "trial")
            _replace(learning, id=id, kind="example", text=right, author=author, status=status)
    elif correction:  # so that it is not lost, it becomes a note for its own task alone
        id, text = digest("correction", trace["task_id"]), f"The right answer is: {correction}"
        _replace(learning, id=id, kind="reflection", text=text, author="person", status="candidate")


def _replace(learning: Learning, **fields: str) -> None:
    known = learning.records.lesson(fields["id"])
    if known and (known.text, known.author) != (fields["text"], fields["author"]):
        learning.records.delete(known)
    learning.create("a correction" if fields["author"] == "person" else "a pass", **fields)
