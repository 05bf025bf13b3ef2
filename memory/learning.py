"""The life of a lesson: what one run changes in memory."""

from collections.abc import Mapping
from typing import Any

from langgraph_reflexion.core.ids import digest, now
from langgraph_reflexion.memory.chroma.sheet import (
    HOUSE,
    Sheet,
    check_key,
    lesson_key,
    mistake_key,
    run_key,
    task_key,
)
from langgraph_reflexion.memory.evidence import judge
from langgraph_reflexion.memory.experience import Experience, Mistake, Outcome
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.recall import rule_id

REFLECTIONS_PER_TASK = 3
FAILURE_CHARACTERS = 2000


class Learning:
    def __init__(self, sheet: Sheet, run: Experience, floor: float) -> None:
        self.sheet, self.run, self.floor = sheet, run, floor

    def rules_wanted(self) -> list[Mistake]:
        """The mistakes that have no live rule, and were fixed here or made on another task too."""
        self.sheet.fetch(self.rows())
        if self.sheet[run_key(self.run.run_id)]:
            return []
        wanted = []
        for mistake in self.run.mistakes:
            row = self.sheet[mistake_key(mistake.check, mistake.key)]
            due = not row.get("pause") and (self.run.fixed(mistake) or self._recurred(mistake))
            if due and not self._rule(mistake):
                wanted.append(mistake)
        return wanted

    def record(self, rules: Mapping[Mistake, str]) -> None:
        """Write the run once. `rules` has what a model wrote for `rules_wanted`, if anything."""
        self.sheet.database.commits.run([(self, rules)], _record_together)

    def rows(self) -> list[str]:
        """What it will read, so that one call can fetch it."""
        outcomes, task_id = self.run.outcomes, self.run.task_id
        lessons = [id for outcome in outcomes for id in outcome.lessons]
        lessons += [digest(task_id, x.reflection) for x in outcomes if x.reflection]
        return [
            *(run_key(self.run.run_id), task_key(task_id), HOUSE),
            *(check_key(check) for check in (None, *outcomes[0].checks)),
            *(mistake_key(made.check, made.key) for made in self.run.mistakes),
            *map(lesson_key, lessons),
        ]

    def apply(self, rules: Mapping[Mistake, str]) -> None:
        if self.sheet[run_key(self.run.run_id)]:
            return
        self.sheet.set(run_key(self.run.run_id), {})
        self._count_first_attempt()
        for mistake in self.run.mistakes:
            self._note_mistake(mistake, rules.get(mistake))
        self._note_reflections()

    def _count_first_attempt(self) -> None:
        """Only first attempts are evidence: a retry also has the raw feedback to thank."""
        first = self.run.outcomes[0]
        for check in (None, *first.checks):
            self.sheet.count(check_key(check), graded=1, failed=bool(first.failed(check)))
        for made in first.mistakes:
            self.sheet.count(mistake_key(made.check, made.key), failed=1)
        for lesson in self.sheet.lessons(first.lessons):
            failed = first.failed(lesson.check, lesson.mistake)
            if failed is None:
                continue
            if lesson.task_id == self.run.task_id:
                self.sheet.count(lesson_key(lesson.id), own_uses=1, own_misses=failed)
            else:
                self.sheet.count(lesson_key(lesson.id), uses=1, helped=not failed)
        for lesson in self.sheet.lessons(first.lessons):
            if (status := judge(lesson)) != lesson.status:
                self.sheet.save(lesson, status=status)

    def _note_mistake(self, mistake: Mistake, text: str | None) -> None:
        key = mistake_key(mistake.check, mistake.key)
        row = self.sheet[key]
        if not row.get("task_id"):
            self.sheet.set(key, {"task": self.run.task, "task_id": self.run.task_id})
        elif not row.get("house") and self._recurred(mistake) and self._unlike(row["task"]):
            self.sheet.set(key, {"house": True})
        if row.get("pause"):
            self.sheet.set(key, {"pause": row["pause"] - 1})
        rule = self._rule(mistake) or (None if text is None else self._new_rule(mistake, text))
        if not rule:
            return
        if row.get("house"):
            self.sheet.link(HOUSE, self.sheet.save(rule, house=True))
        else:
            self.sheet.link(task_key(self.run.task_id), rule)
        if self._recurred(mistake):
            self._retire_superseded(row["task_id"])

    def _new_rule(self, mistake: Mistake, text: str) -> Lesson | None:
        key = mistake_key(mistake.check, mistake.key)
        row = self.sheet[key]
        retired = self.sheet.lesson(rule_id(self.sheet, mistake.check, mistake.key))
        if not text or (retired and _same(retired.text, text)):
            # The model has nothing new to say, so it is asked ever more rarely.
            refusals = row.get("refusals", 0)
            self.sheet.set(key, {"refusals": refusals + 1, "pause": min(2**refusals - 1, 32)})
            return None
        if retired:
            self.sheet.set(key, {"generation": row.get("generation", 0) + 1})
        return self._create(
            id=rule_id(self.sheet, mistake.check, mistake.key),
            kind="rule",
            text=text,
            status="trial",
            check=mistake.check,
            mistake=mistake.key,
            failure=mistake.complaint[:FAILURE_CHARACTERS],
        )

    def _note_reflections(self) -> None:
        outcomes = self.run.outcomes
        seen = self.sheet.lessons(id for outcome in outcomes for id in outcome.lessons)
        for lesson in self.sheet.lessons(outcomes[0].lessons):
            if lesson.status == "candidate" and outcomes[0].passed:
                self.sheet.save(lesson, status="trial")
        for outcome, following in zip(outcomes, [*outcomes[1:], None], strict=True):
            text = outcome.reflection
            if text and outcome.feedback and not any(_same(text, old.text) for old in seen):
                self._note_reflection(text, outcome, worked=bool(following and following.passed))
        own = self.sheet.lessons(self.sheet.links(task_key(self.run.task_id)))
        kept = [x for x in own if x.kind == "reflection" and x.status in ("candidate", "trial")]
        kept.sort(key=lambda lesson: lesson.status == "candidate")
        for lesson in kept[REFLECTIONS_PER_TASK:]:
            self.sheet.save(lesson, status="retired")

    def _note_reflection(self, text: str, outcome: Outcome, *, worked: bool) -> None:
        keyed = {made.check for made in outcome.mistakes}
        unkeyed = [check for check in outcome.feedback if check not in keyed]
        if not unkeyed and all(self._recurred(m) and self._rule(m) for m in outcome.mistakes):
            return  # the rules say it already: one lesson a mistake, not one a task
        check = next(iter(unkeyed or outcome.feedback))
        lesson = self._create(
            id=digest(self.run.task_id, text),
            kind="reflection",
            text=text,
            status="candidate",
            check=check,
            failure=outcome.feedback[check][:FAILURE_CHARACTERS],
        )
        if worked and lesson.status == "candidate":
            self.sheet.save(lesson, status="trial")
        if not unkeyed:
            about = [[made.check, made.key] for made in outcome.mistakes]
            self.sheet.set(lesson_key(lesson.id), {"about": about})

    def _retire_superseded(self, task_id: str) -> None:
        """Retire that task's reflections on nothing but mistakes that now have rules."""
        for lesson in self.sheet.lessons(self.sheet.links(task_key(task_id))):
            about = self.sheet[lesson_key(lesson.id)].get("about")
            ruled = about and all(self._rule(Mistake(check, key, "")) for check, key in about)
            if ruled and lesson.author == "model":
                self.sheet.save(lesson, status="retired")

    def _create(self, **fields: Any) -> Lesson:
        fields |= {"task": self.run.task, "task_id": self.run.task_id, "run_id": self.run.run_id}
        lesson = Lesson(namespace=self.sheet.namespace, created_at=now(), **fields)
        return self.sheet.save(lesson)

    def _rule(self, mistake: Mistake) -> Lesson | None:
        rule = self.sheet.lesson(rule_id(self.sheet, mistake.check, mistake.key))
        return rule if rule and rule.status != "retired" else None

    def _recurred(self, mistake: Mistake) -> bool:
        first = self.sheet[mistake_key(mistake.check, mistake.key)].get("task_id")
        return first not in (None, self.run.task_id)

    def _unlike(self, other: str) -> bool:
        embed = self.sheet.database.embedder.embed
        return embed(self.run.task).similarity(other, embed(other).vector) < self.floor


def _record_together(batch: list[tuple[Learning, Mapping[Mistake, str]]]) -> list[None]:
    """Runs that finish together share one transaction for each namespace."""
    database = batch[0][0].sheet.database
    for namespace in {learning.sheet.namespace for learning, _ in batch}:
        group = [pair for pair in batch if pair[0].sheet.namespace == namespace]
        with database.connection.writing:
            sheet = Sheet(database, namespace)
            sheet.fetch(key for learning, _ in group for key in learning.rows())
            for learning, rules in group:
                Learning(sheet, learning.run, learning.floor).apply(rules)
            sheet.commit()
    return [None] * len(batch)


def _same(one: str, other: str) -> bool:
    return one.casefold().split() == other.casefold().split()
