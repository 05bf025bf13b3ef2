"""Share a private lesson once other users agree. What is shared is the part on which they do."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from langgraph_reflexion.core.prompting import with_feedback
from langgraph_reflexion.core.text import clauses
from langgraph_reflexion.memory.learning.context import Learning
from langgraph_reflexion.memory.lesson import PEOPLE_FOR_A_REMARK, Lesson
from langgraph_reflexion.memory.privacy.sharing import for_everyone, terms_of
from langgraph_reflexion.memory.privacy.values import (
    identifying_values,
    ids_in,
    names_in,
    terms,
    terms_in,
    unshared_values,
)
from langgraph_reflexion.memory.relations import (
    are_rivals,
    contradicts,
    equal_words,
    similarities,
)

MOST_MASKED = 0.3  # of a model's words, for what is left to be worth sharing
ONE_POINT = 0.7  # the similarity from which several users' remarks may make one point
COMPARED = 32  # other users' examples, on the nearest tasks


def share_lesson(learning: Learning, lesson: Lesson, text: str) -> Lesson | None:
    """Share another user's lesson, as this run has taught the same in the words of `text`.

    The terms that only the first run had are masked. Returns `None` if it stays private.
    """
    origin, is_open = learning.origin, lesson.status not in ("retired", "rejected")
    if (
        not (is_open and origin.is_a_known_user)
        or lesson.is_heard_by(origin.user)
        or lesson.refusal
    ):
        return None
    rare = set(lesson.own_terms) - origin.terms - terms(text)
    if not (lesson.tool and lesson.kind == "rule") and len(rare) > MOST_MASKED * len(
        terms(lesson.text)
    ):
        return None
    changes = for_everyone(lesson, rare=rare) | (
        {"status": "trial"} if lesson.status == "candidate" else {}
    )
    return learning.change(lesson, "a second user's run agrees, so it is shared", **changes)


def shared_procedure(learning: Learning, own: Lesson) -> Lesson:
    """A new procedure, shared if another user's like task was served by the same calls."""
    if own.audience == "everyone" or not (own.calls and learning.origin.is_a_known_user):
        return own
    others = examples_of_others(learning)
    alike = (x for x in others if _outline(x) == _outline(own))
    if not (agreeing := [x for x in alike if learning.similarity_to(x) >= learning.min_similarity]):
        return own
    # One person may have two accounts, so a user with one of this run's ids vouches for no value.
    ids = ids_in(learning.episode.calls)
    twins = {x.user for x in others if ids & ids_in(x.calls)}
    by_user = {x.user: x.calls for x in (*others, *agreeing) if x.user not in twins}
    usual = common_terms([x for x in others if x.user not in twins], len(by_user) // 2 + 1)
    values = unshared_values(own.calls, by_user.values()) - (usual if len(by_user) > 1 else set())
    values |= identifying_values(learning.episode.calls)
    # A name that only the chat shows is still a name, if any user's tools knew it as theirs.
    said = set[str]().union(*names_in(f"{own.task}\n{own.text}", shortest=1))
    said -= terms_in([[call.arguments, call.result] for call in own.calls])
    values |= said & {value for example in (own, *others) for value in example.own_values}
    rare = terms_of(own) - common_terms(agreeing, 1) - common_terms(others)
    asked = terms(own.task or "")
    if len(asked & rare - values) > MOST_MASKED * len(asked):
        return own
    return replace(own, **for_everyone(own, values, rare))


def examples_of_others(learning: Learning) -> list[Lesson]:
    near = learning.records.examples_near(learning.trace["task"], COMPARED)
    return [example for example in near if example.user != learning.trace["user"]]


def common_terms(examples: Sequence[Lesson], users: int = PEOPLE_FOR_A_REMARK - 1) -> set[str]:
    """The terms that at least this many users' examples have."""
    pairs = {(example.user, term) for example in examples for term in terms_of(example)}
    return {term for term, count in Counter(term for _, term in pairs).items() if count >= users}


def _outline(procedure: Lesson) -> list[tuple[str, list[str]]]:
    return [step for step, _ in groupby((x.tool, sorted(x.arguments)) for x in procedure.calls)]


def share_remark(learning: Learning, own: Lesson, remarks: Sequence[Lesson]) -> None:
    """Once enough users have made a remark's point, share it in words that several used."""
    if (
        own.audience == "everyone"
        or own.status == "rejected"
        or not learning.origin.is_a_known_user
    ):
        return
    group = _making_its_point(learning, own, remarks)
    users = Counter(term for remark in group for term in terms(remark.statement))
    wordings = {}
    for remark in group:
        kept = (x for x in clauses(remark.statement) if all(users[term] > 1 for term in terms(x)))
        said = "".join(kept).strip(" ,;，；、")
        if sum(_backs(other.statement, said) for other in group) >= PEOPLE_FOR_A_REMARK:
            wordings[remark] = said
    if not wordings or any(remark.audience == "everyone" for remark in group):
        return
    lesson, said = max(wordings.items(), key=lambda pair: len(pair[1]))
    text = said if lesson.author == "person" else with_feedback(None, said)
    is_wide = any(learning.is_unlike(x.task or "") for x in group) and not learning.is_verdict(said)
    changes = for_everyone(replace(lesson, text=text))
    changes |= {"failure": said, "copies": len(group) - 1, "house": lesson.house or is_wide}
    learning.change(lesson, f"{len(group)} users made this point, so it is shared", **changes)
    records = learning.records
    records.need(lesson, learning.trace["task_id"], first=True)
    for remark in group:
        records.mark_learned("said by", lesson.id, None, remark.user)
    records.delete([x.id for x in group if x.id != lesson.id and equal_words(x.statement, said)])


def _making_its_point(learning: Learning, own: Lesson, remarks: Sequence[Lesson]) -> list[Lesson]:
    """One remark of each user who has made this point, the earliest first."""
    others = [x for x in remarks if x.user not in (None, own.user) and x.status != "rejected"]
    if len({x.user for x in others}) < PEOPLE_FOR_A_REMARK - 1:
        return []
    alike = similarities(learning.records.vectors.of_statements([own, *others]))[0, 1:]
    near = [
        x
        for x, similarity in zip(others, alike, strict=True)
        if similarity >= ONE_POINT
        or equal_words(x.statement, own.statement)
        or (x.point or "") == own.point
    ]
    return list({x.user: x for x in sorted([*near, own], key=lambda x: x.created_at)}.values())


def _backs(remark: str, wording: str) -> bool:
    """Whether a remark says what the wording does. Opposites are near in meaning too."""
    own, is_opposed = terms(wording), are_rivals(remark, wording) or contradicts(remark, wording)
    return 2 * len(own & terms(remark)) >= len(own) > 0 and not is_opposed
