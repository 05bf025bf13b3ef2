"""Where answers recur, as labels do, a model copies the example's. So show the likeliest."""

from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.recall.classifier import WORDING, Text, scores
from langgraph_reflexion.memory.recall.forms import form
from langgraph_reflexion.memory.recall.selectors.nearest import nearest
from langgraph_reflexion.memory.recall.selectors.protocol import Shortlist

OF_EACH = 2
OF_A_REQUEST = 0.6  # the share of wording, since one word may change what is to be done


def by_votes(shortlist: Shortlist) -> list[Lesson]:
    """The nearest tasks of the answer that the shortlist votes for, then those of the next."""
    examples, shown = list(shortlist.similarity), nearest(shortlist)
    if not shown:
        return []
    answers = {x: form(x) if x.is_procedure else x.text for x in examples}
    known = [Text(example.task or "", shortlist.vectors[example.id]) for example in examples]
    own = Text(shortlist.task, shortlist.vector)
    wording = OF_A_REQUEST if shown[0].is_procedure else WORDING
    ranking = scores(own, known, list(answers.values()), wording)
    ranked = [x for answer in ranking for x in [y for y in shown if answers[y] == answer][:OF_EACH]]
    # A procedure about one person cannot serve a request about two.
    return sorted(ranked, key=lambda x: _names(x.task or "") < _names(shortlist.task))


def _names(task: str) -> int:
    return task.count("<name")
