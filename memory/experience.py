"""What a finished run tells memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise


@dataclass(frozen=True)
class Mistake:
    check: str
    key: str
    complaint: str


@dataclass(frozen=True)
class Outcome:
    """One graded attempt.

    Attributes:
        checks: Whether each graded score passed, by name.
        feedback: What each failed score said, by name.
        lessons: The ids of the lessons in its prompt.
    """

    passed: bool
    checks: Mapping[str, bool]
    feedback: Mapping[str, str]
    mistakes: Sequence[Mistake] = ()
    lessons: Sequence[str] = ()
    reflection: str | None = None

    def failed(self, check: str | None, key: str | None = None) -> bool | None:
        """Whether this failure occurred; `None` when its check was not graded."""
        if check is None:
            return not self.passed
        if check not in self.checks:
            return None
        if key is None:
            return not self.checks[check]
        return any((made.check, made.key) == (check, key) for made in self.mistakes)


@dataclass(frozen=True)
class Experience:
    run_id: str
    task: str
    task_id: str
    outcomes: Sequence[Outcome]

    @property
    def mistakes(self) -> list[Mistake]:
        """Each distinct mistake, as it was first made."""
        first: dict[tuple[str, str], Mistake] = {}
        for outcome in self.outcomes:
            for made in outcome.mistakes:
                first.setdefault((made.check, made.key), made)
        return list(first.values())

    def fixed(self, mistake: Mistake) -> bool:
        """Whether it was gone in the attempt after one that made it."""
        states = [outcome.failed(mistake.check, mistake.key) for outcome in self.outcomes]
        return (True, False) in pairwise(states)
