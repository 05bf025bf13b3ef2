"""The nodes that replace `actor` and `evaluator` when several attempts are made at once.

Each `candidate` is a branch that makes one attempt and grades it. `gather` joins the branches.
"""

import asyncio
import threading
import time
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from itertools import count
from typing import Any, cast

from langchain_core.callbacks import BaseCallbackHandler
from langgraph.errors import GraphBubbleUp

from langgraph_reflexion.core.attempts import round_of
from langgraph_reflexion.core.errors import ModelError, describe
from langgraph_reflexion.core.result import AttemptRecord, checks_only_form
from langgraph_reflexion.core.steps import Step, Steps, call
from langgraph_reflexion.core.threads import detach
from langgraph_reflexion.models.embedded import is_embedded
from langgraph_reflexion.models.meter import no_usage, total
from langgraph_reflexion.nodes.actor import actor
from langgraph_reflexion.nodes.evaluator import evaluator
from langgraph_reflexion.nodes.loop import Loop, run_node
from langgraph_reflexion.nodes.state import Branching, State, Update, left_by
from langgraph_reflexion.nodes.streams import with_callbacks

# After a pass, the other candidates get this much longer, so that near-ties are counted and vote.
GRACE_SHARE, LEAST_GRACE_SECONDS = 0.2, 0.25
_RACES_KEPT = 4096  # a round that pauses may never be gathered


class Candidate(State):
    """A branch's input: the run as it was before this round."""

    place: int  # in its round, from 0
    places: list[int]  # of all the round's branches


def branches(loop: Loop, state: State) -> list[Candidate]:
    """The next round's inputs: as many as the attempts and calls left allow, and at least one."""
    attempts, progress, earlier = state["attempts"], state["progress"], _earlier_rounds(state)
    first = len(attempts) - len(earlier)
    room = min(loop.candidates - first, state["run"]["settings"]["max_attempts"] - len(attempts))
    if loop.limits.calls:
        room = min(room, int(loop.limits.calls) - progress["usage"]["calls"])
    places = list(range(first, first + max(1, room)))
    before = {**state, "attempts": earlier, "places": places}
    before["progress"] = {**progress, "usage": no_usage(), "seconds": 0.0, "warnings": []}
    before.pop("reflexion_branches", None)
    return [cast(Candidate, {**before, "place": place}) for place in places]


def ends_round(attempt: AttemptRecord) -> bool:
    """Whether it passed on more than form. If not, the others finish and agreement decides."""
    return attempt["passed"] and not checks_only_form(attempt)


def candidate(loop: Loop, state: Candidate) -> Steps[Update]:
    race, began = _race_of(state), time.monotonic()
    # The embedded model queues its requests, and would go on to serve the abandoned ones.
    model = getattr(loop.act, "model", None)
    one_at_a_time = model is not None and is_embedded(model)
    if one_at_a_time:
        yield from call(race.turn.acquire)
    try:
        too_late = one_at_a_time and race.winners
        after = state if too_late else (yield from _attempt(loop, state, race))
    finally:
        if one_at_a_time:
            race.turn.release()
    made = after["attempts"][len(state["attempts"]) :]
    left = [left_by(after, attempt) for attempt in made]
    progress = {**after["progress"], "seconds": time.monotonic() - began}
    return {"reflexion_branches": {"attempts": made, "left": left, "progress": progress}}


def _attempt(loop: Loop, state: Candidate, race: "_Race") -> Steps[State]:
    """Run `actor` and `evaluator` within one branch, and return the branch's state."""

    def number() -> int:
        return len(state["attempts"]) + state["places"][0] + next(race.finishers)

    def racing_actor(loop: Loop, _: State) -> Steps[Update]:
        try:
            with with_callbacks(lambda callbacks: callbacks.add_handler(race)):
                return (yield from race.until_over(actor(loop, state, state["place"], number)))
        except _Abandoned:
            return {}
        except GraphBubbleUp:
            raise
        except Exception as error:
            race.failed.add(state["place"])
            if race.failed == set(state["places"]) and not state["places"][0]:
                raise
            return {"progress": {"error": f"The actor failed. {describe(error)}"}}

    after: Any = {**state, **(yield from run_node(racing_actor, loop, state))}
    if len(after["attempts"]) > len(state["attempts"]):
        after |= yield from run_node(evaluator, loop, after)
        if ends_round(after["attempts"][-1]):
            race.won_by(state["place"])
    return cast(State, after)


def gather(loop: Loop, state: Branching) -> Update:
    """Add the round's attempts and costs to the run. It stops only if every candidate failed."""
    before, earlier, progress = state["attempts"], _earlier_rounds(state), state["progress"]
    with _lock:
        _races.pop(_round_key(state), None)
    spent = [branch["progress"] for branch in state["reflexion_branches"]]
    errors = [x["error"] for x in spent if x["error"]]
    made = [branch for branch in state["reflexion_branches"] if branch["attempts"]]
    made.sort(key=lambda branch: branch["attempts"][0]["number"])
    if not (before or made):
        raise ModelError(errors[0])

    new = [*before[len(earlier) :], *(branch["attempts"][0] for branch in made)]
    round = round_of(earlier[-1]) + 1 if earlier else 1
    numbered = [{**x, "number": n, "round": round} for n, x in enumerate(new, len(earlier) + 1)]
    left = [*(left_by(state, attempt) for attempt in before), *(x["left"][0] for x in made)]
    stops = all(branch["progress"]["error"] for branch in made) and len(earlier) == len(before)
    warnings = [warning for x in (progress, *spent) for warning in x["warnings"]]
    warnings += [] if stops else [f"A candidate was lost. {error}" for error in errors]
    return {
        "attempts": [*earlier, *numbered],
        "reflexion_left": left if any(any(one.values()) for one in left) else [],
        "progress": {
            **progress,
            "usage": total(progress["usage"], *(x["usage"] for x in spent)),
            "seconds": progress["seconds"] + max(x["seconds"] for x in spent),
            "warnings": warnings,
            "error": errors[0] if stops and errors else None,
        },
    }


def _earlier_rounds(state: State) -> list[AttemptRecord]:
    """The attempts of finished rounds. One that `compare` supplied belongs to the coming round."""
    return [x for x in state["attempts"] if "round" in x or state["progress"]["feedback_after"]]


class _Abandoned(BaseException):
    """Not an `Exception`, so that no retry and no tool's error handler catches it."""


class _Race(BaseCallbackHandler):
    """What the branches of a round share, so that a pass can stop the others.

    As a callback, it keeps an abandoned agent from calling its next model or tool.
    """

    raise_error = run_inline = ignore_chain = True

    def __init__(self) -> None:
        self.winners: set[int] = set()
        self.failed: set[int] = set()
        self.finishers = count(1)
        self.turn = threading.Lock()  # for a model that serves one request at a time
        self._began, self._over = time.monotonic(), Future[None]()
        self._over.set_running_or_notify_cancel()

    def won_by(self, place: int) -> None:
        """Record a pass. The first one starts the others' grace period."""
        with _lock:
            if not self.winners:
                grace = max(GRACE_SHARE * (time.monotonic() - self._began), LEAST_GRACE_SECONDS)
                timer = threading.Timer(grace, self._over.set_result, [None])
                timer.daemon = True
                timer.start()
            self.winners.add(place)

    def raise_if_over(self, *arguments: Any, **options: Any) -> None:
        if self._over.done():
            raise _Abandoned

    on_chat_model_start = on_llm_start = on_llm_new_token = on_tool_start = raise_if_over

    def until_over(self, steps: Steps[Update]) -> Steps[Update]:
        """Run the steps, and raise `_Abandoned` in the one that is waiting when the race ends."""
        resume = partial(steps.send, None)
        while True:
            try:
                step = resume()
            except StopIteration as done:
                return cast(Update, done.value)
            try:
                self.raise_if_over()
                value = yield Step(partial(self._wait, step), partial(self._await, step))
                resume = partial(steps.send, value)
            except BaseException as error:
                resume = partial(steps.throw, error)

    def _wait(self, step: Step) -> Any:
        work = detach(step.sync)  # a thread cannot be stopped, so it may be left running
        if work not in wait([work, self._over], return_when=FIRST_COMPLETED).done:
            raise _Abandoned
        return work.result()

    async def _await(self, step: Step) -> Any:
        work, over = asyncio.ensure_future(step.asynchronous()), asyncio.wrap_future(self._over)
        try:
            await asyncio.wait([work, over], return_when=FIRST_COMPLETED)
            if not work.done():
                raise _Abandoned
            return work.result()
        finally:
            work.cancel()
            over.cancel()


_races, _lock = dict[tuple[str, int], _Race](), threading.Lock()


def _race_of(state: Candidate) -> _Race:
    key = _round_key(state)
    with _lock:
        # A winner that starts again is being replayed from a checkpoint, so its round reopens.
        if key not in _races or state["place"] in _races[key].winners:
            _races[key] = _Race()
        if len(_races) > _RACES_KEPT:
            del _races[next(iter(_races))]
        return _races[key]


def _round_key(state: State) -> tuple[str, int]:
    return state["run"]["id"], len(_earlier_rounds(state))
