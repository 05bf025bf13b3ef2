"""Where a run came from, which decides who hears its lessons and what they may hold."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

from langgraph_reflexion.core.conversation import ToolCall, calls_in
from langgraph_reflexion.core.trace import Trace
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.privacy.sharing import for_everyone
from langgraph_reflexion.memory.privacy.values import (
    names_in,
    pieces,
    private_values,
    terms,
    terms_in,
)


@dataclass(frozen=True)
class Origin:
    """A run with a `user` is a customer's. Any other is the owner's, and those are one person's."""

    trace: Trace

    @property
    def user(self) -> str | None:
        return self.trace["user"]

    @property
    def is_a_known_user(self) -> bool:
        """Whether its user counts as one more person. Without authentication, names are free."""
        return bool(self.user) and self.trace.get("trust") != "anonymous"

    def may_change(self, lesson: Lesson) -> bool:
        """Whether the run may replace a lesson. One user's never changes what others hear."""
        return lesson.is_heard_by(self.user) and not (self.user and lesson.audience == "everyone")

    @cached_property
    def values(self) -> set[str]:
        """The private values in its tools' fields, which no shared lesson may hold."""
        return self._values(in_prose=False)

    @cached_property
    def all_values(self) -> set[str]:
        """Those, and the ones in prose, which a procedure would show too."""
        is_a_chat = sum(turn["role"] == "human" for turn in self.trace["messages"]) > 1
        names = set[str]().union(*names_in(self._said("human"), 1 if is_a_chat else 2))
        fixed = terms_in([self._said("system"), *(call.arguments for call in self._calls)])
        return self._values(in_prose=True) | (names if self.user else names - fixed)

    @cached_property
    def terms(self) -> set[str]:
        """Every term of the run, but for what a reflector wrote."""
        attempts = [{**attempt, "reflection": None} for attempt in self.trace["attempts"]]
        return terms_in({**self.trace, "attempts": attempts, "reflection": None})

    def masked(
        self, lesson: Lesson, rare: Collection[str] = (), choices: Collection[str] = ()
    ) -> Lesson:
        """A new lesson, masked if it is shared, or else with a note of what sharing must mask.

        Args:
            rare: The user's terms that a shared lesson must not hold.
            choices: Values that earlier runs have shown to be no one's own.
        """
        text, held = lesson.shown_text, pieces(lesson.shown_text)
        if lesson.kind == "example" and self._calls:
            values, held = (
                self.all_values - set(choices),
                held | terms_in([x.result for x in lesson.calls]),
            )
        elif lesson.tool and lesson.kind == "rule":
            values = set()  # such a rule is worded without them
        else:
            names = names_in(self._said("human")) if self.user else []
            values = self.values.union(*(name for name in names if name <= held))
        if lesson.audience == "everyone":
            return replace(lesson, **for_everyone(lesson, values, rare))
        own_values = sorted(x for x in values if x in held or (not x.isascii() and x in text))
        own_terms = (
            terms(text) if lesson.tool and lesson.kind == "rule" else terms(text) & self.terms
        )
        own_terms = set() if lesson.kind == "example" else own_terms  # all of an example's are
        return replace(lesson, own_values=tuple(own_values), own_terms=tuple(sorted(own_terms)))

    @cached_property
    def _calls(self) -> list[ToolCall]:
        moves = [move for turn in self.trace["messages"] for move in turn.get("calls", ())]
        return calls_in(
            [*moves, *(move for x in self.trace["attempts"] for move in x["trajectory"])]
        )

    def _said(self, role: str) -> str:
        return "\n".join(turn["text"] for turn in self.trace["messages"] if turn["role"] == role)

    def _values(self, *, in_prose: bool) -> set[str]:
        said, told = self._said("human"), self._said("system")
        return private_values(
            self._calls, said, told, of_customer=bool(self.user), in_prose=in_prose
        )
