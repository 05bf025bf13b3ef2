"""How often the holdout's verdicts are right, however a team reports its runs.

Each seeded life takes one lesson through `Learner.recall` and `learn`, until its first verdict.
The lesson reaches every task, so no real embeddings are needed.
"""

import argparse
import json
import random
import uuid
from itertools import product
from pathlib import Path
from statistics import median
from unittest.mock import patch

from langchain_core.embeddings import DeterministicFakeEmbedding

from langgraph_reflexion.memory import Learner, LessonStore

# The share of runs that fail without the lesson, and with it.
LESSONS = {"helps": (0.95, 0.05), "does nothing": (0.5, 0.5), "harms": (0.2, 0.7)}


class Team:
    """Grades every run at once."""

    def __init__(self, learner, failing, dice):
        self.learner, self.failing, self.dice, self.waiting = learner, failing, dice, []

    def serve(self, number):
        advice = self.learner.recall(f"Task {number}")
        self.report(advice, self.passes(advice.lessons))

    def passes(self, is_advised):
        return self.dice.random() >= self.failing[bool(is_advised)]

    def report(self, advice, passed):
        chat = [*advice.conversation, ("assistant", "Done.")]
        self.learner.learn(chat, run_id=advice.run_id, passed=passed)


class OnlyFailures(Team):
    """Hears complaints, and reports no other run."""

    def report(self, advice, passed):
        if not passed:
            super().report(advice, False)


class OnlyPasses(Team):
    """Reports every run, and grades only those that passed."""

    def report(self, advice, passed):
        super().report(advice, passed or None)


class OnlyAdvised(Team):
    def report(self, advice, passed):
        if advice.lessons:
            super().report(advice, passed)


class OnlyTroubled(Team):
    """Reports a run that went wrong, by then mended four times in five, and no other."""

    def report(self, advice, passed):
        if not passed:
            super().report(advice, self.dice.random() < 0.8)


class LateGrades(Team):
    """Grades each run up to 30 runs later."""

    def serve(self, number):
        advice = self.learner.recall(f"Task {number}")
        self.waiting.append(
            (number + self.dice.randint(0, 30), advice, self.passes(advice.lessons))
        )
        for grade in [x for x in self.waiting if x[0] == number]:
            self.waiting.remove(grade)
            self.report(*grade[1:])


class OneUserRetrying(Team):
    """A third of the runs are one user's one task, on which the lesson does the opposite."""

    def serve(self, number):
        if number % 3:
            super().serve(number)
        else:
            advice = self.learner.recall("My task", user="ann")
            self.report(advice, self.passes(not advice.lessons))


class Chats(Team):
    """Sends a plain history of up to three turns, and grades only the last."""

    def serve(self, number):
        advice = self.learner.recall(history := [("user", f"Task {number}")])
        is_advised = bool(advice.lessons)
        for turn in range(self.dice.randrange(3)):
            history += [("assistant", "Which one?"), ("user", f"Number {number}.{turn}")]
            advice = self.learner.recall(history)
            is_advised |= bool(advice.lessons)
        self.report(advice, self.passes(is_advised))


TEAMS = {
    "All graded": Team,
    "Only failures": OnlyFailures,
    "Only passes": OnlyPasses,
    "Only advised runs": OnlyAdvised,
    "Only troubled runs": OnlyTroubled,
    "Late grades": LateGrades,
    "One user retrying": OneUserRetrying,
    "Chats": Chats,
}


def live(store, team, lesson, seed, runs=200):
    """The lesson's status at its first verdict or at the end, the runs so far, and any warning."""
    dice = random.Random(f"{team} {lesson} {seed}")
    with patch("uuid.uuid4", lambda: uuid.UUID(int=dice.getrandbits(128))):  # it seeds the draw
        id, own = store.add("Watched.", trial=True).id, TEAMS[team]
        serving = own(Learner(store), LESSONS[lesson], dice)
        for number in range(1, runs + 1):
            serving.serve(number)
            if store.records().lesson(id).status != "trial":
                break
    found = store.get(id)
    return found.status, number, bool(found.evidence and found.evidence.is_uneven)


def cell(lives):
    proven, retired = (sum(x[0] == end for x in lives) for end in ("proven", "retired"))
    shares = " / ".join(f"{100 * count / len(lives):.3g}" for count in (proven, retired))
    took = median(float("inf") if status == "trial" else runs for status, runs, _ in lives)
    warned = sum(x[2] for x in lives) / len(lives)
    return shares + f", in {took:g}" * (took < 1e9) + f", warned {100 * warned:.3g}" * (warned > 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a folder, from which it resumes")
    parser.add_argument("teams", nargs="*", default=TEAMS, help=f"of {list(TEAMS)}")
    parser.add_argument("--lives", type=int, default=500)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    print(f"| % proven / retired, median runs | {' | '.join(LESSONS)} |")
    for team, lesson in product(options.teams, LESSONS):
        (path := options.out / f"{team}, {lesson}.jsonl").touch()
        lives = [json.loads(line) for line in path.read_bytes().splitlines()]
        with LessonStore(embeddings=DeterministicFakeEmbedding(size=8)) as store:
            for seed in range(len(lives), options.lives):
                lives.append(live(store.scoped(str(seed)), team, lesson, seed))
                with path.open("a") as out:
                    print(json.dumps(lives[-1]), file=out)
        opening = f"| {team} " * (lesson == "helps")
        print(f"{opening}| {cell(lives)}", end=" |\n" if lesson == "harms" else " ", flush=True)
