"""How often the holdout's verdicts are right, in seeded lives of a lesson through the `Learner`.

A life has a temporary store of its own.
Its lessons reach every task, so no real embeddings are needed.
"""

import argparse
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from unittest.mock import patch

from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from langgraph_reflexion.core.conversation.messages import marked
from langgraph_reflexion.core.steps import run
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.memory.recall.thread import Thread


@dataclass(frozen=True)
class Life:
    """
    Attributes:
        failing: The chance, from the share of the life that is over and the lessons in the prompt.
        gain: The true gain of the lesson that is watched.
        raising: The chance that a run never answers, without that lesson and with it.
        lag: Each grade comes up to this many runs late. It is an even draw.
        turns: The most in a chat. Each is graded.
        tool: Whether the lesson is a rule that stops a tool's error.
    """

    failing: Callable[[float, list[str]], float]
    gain: float
    others: tuple[str, ...] = ()
    raising: tuple[float, float] = (0, 0)
    lag: int = 0
    turns: int = 1
    tool: bool = False


def by_lesson(without, having, name="watched"):
    return lambda age, shown: having if name in shown else without


EVEN = by_lesson(0.5, 0.5)
LIVES = {
    "useless": Life(EVEN, 0),
    "useless, with drift": Life(lambda age, shown: 0.95 if age < 0.25 else 0.05, 0),
    "useless, beside a good one": Life(by_lesson(0.95, 0.05, "good"), 0, ("good",)),
    "useless, graded late": Life(EVEN, 0, lag=30, raising=(0.2, 0.2)),
    "useless, in chats": Life(by_lesson(0.2, 0.2), 0, turns=4),
    "stops an error and harms, graded late": Life(by_lesson(0.2, 0.7), -0.5, lag=30, tool=True),
    "helps but raises": Life(by_lesson(0.45, 0.1), -0.1, raising=(0, 0.5)),
    "95% to 5%": Life(by_lesson(0.95, 0.05), 0.9),
    "20% to 70%": Life(by_lesson(0.2, 0.7), -0.5),
}


def served(request, *, erring):
    """A call of the tool, after one with the wrong format if `erring`."""
    messages = [request]
    for id, result in [("7", "Error: Ids start with #.")] * erring + [("#7", "Found.")]:
        call = {"name": "find", "args": {"id": id}, "id": id}
        messages += [AIMessage("", tool_calls=[call]), ToolMessage(result, tool_call_id=id)]
    return messages


def plant(store, life, seed):
    if life.tool:
        return Learner(store).learn([*served("First", erring=True), AIMessage("Done.")])[0]
    ids = (f"{seed} {number}" for number in range(len(life.others) + 1))
    with patch("uuid.uuid4", lambda: argparse.Namespace(hex=next(ids))):  # the draw sorts by id
        watched, *_ = (store.add(text, trial=True) for text in ["watched", *life.others])
    return watched


def chat(learner, life, dice, trouble, watched, name, age):
    """Each answered turn's messages, advice and grade. A failure ends the chat."""
    history, additions = [], {}
    for turn in range(trouble.randint(1, life.turns)):
        history.append(request := HumanMessage(f"Task {name} {turn}?"))
        thread, id = (
            Thread(list(history), "agent", dict(additions)),
            f"{name} {turn}" if turn else name,
        )
        advice = run(learner.recalling(list(history), id, id, None, thread, ["find"]))
        run(learner.drawing(advice))
        shown = ["watched" if x.id == watched.id else x.text for x in advice.lessons]
        if trouble.random() < life.raising["watched" in shown]:
            return
        addition = thread.addition([lesson.text for lesson in advice.lessons], [])
        mark = thread.mark(id, advice.record(), addition)
        additions[mark.get("added", "")] = addition
        history += served(request, erring=not shown)[1:] * life.tool
        history.append(marked(AIMessage("Done."), "agent", mark))
        passed = dice.random() >= life.failing(age, shown)
        yield list(history), advice, passed
        if not passed:
            return


def live(store, kind, seed, runs):
    """The first verdict, the runs that it took, and whether the interval held at every tenth."""
    life, dice, learner = LIVES[kind], random.Random(f"{kind} {seed}"), Learner(store)
    trouble = random.Random(f"trouble {kind} {seed}")
    watched, covered, grades = plant(store, life, f"{kind} {seed}"), True, []
    for number in range(1, runs + 1):
        turns = chat(
            learner, life, dice, trouble, watched, f"{kind} {seed} {number}", number / runs
        )
        for messages, advice, passed in turns:
            if life.lag:
                learner.learn(messages, advice=advice)
            grades.append((number + trouble.randint(0, life.lag), messages, advice, passed))
            for grade in [x for x in grades if x[0] <= number]:
                grades.remove(grade)
                learner.learn(grade[1], advice=grade[2], passed=grade[3])
        lesson = store.get(watched.id)
        if (number % 10 == 0 or lesson.status != "trial") and (effect := lesson.effect):
            covered &= effect.low <= life.gain <= effect.high
        if lesson.status != "trial":
            break
    return lesson.status, number, covered


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=LIVES, help=f"of {list(LIVES)}")
    parser.add_argument("--lives", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=200, help="the most in a life")
    options = parser.parse_args()
    print("| Lesson | Proven | Retired | Median runs | A verdict by 100 | Interval always held |")
    for kind in options.kinds:
        lives = []
        for seed in range(options.lives):
            with LessonStore(embeddings=DeterministicFakeEmbedding(size=256)) as store:
                lives.append(live(store, kind, seed, options.runs))
        ends = Counter(status for status, _, _ in lives)
        took = [float("inf") if status == "trial" else runs for status, runs, _ in lives]
        counts = ends["proven"], ends["retired"], sum(x <= 100 for x in took)
        *shares, soon, held = (f"{x / len(lives):.1%}" for x in (*counts, sum(x[2] for x in lives)))
        print(f"| {' | '.join([kind, *shares, f'{median(took):g}', soon, held])} |", flush=True)
