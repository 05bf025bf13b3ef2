"""An actor that thinks, acts and observes in an environment."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from langgraph_reflexion.core import prompting
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.result import Move
from langgraph_reflexion.core.steps import Steps, call
from langgraph_reflexion.core.text import clip, one_line
from langgraph_reflexion.models.asking import ask_json, object_schema, text_field
from langgraph_reflexion.models.names import as_model
from langgraph_reflexion.models.wrappers import Model
from langgraph_reflexion.nodes.actors.protocol import Brief, BuiltInActor, Draft, model_for

Ending = Literal["done", "stuck", "out_of_steps"]
OBSERVATION_CHARACTERS = 1000


@dataclass(frozen=True)
class Observation:
    """What the environment shows.

    Attributes:
        commands: The admissible actions, where the environment lists them.
        reward: The episode's reward so far, from 0 to 1.
        answer: The attempt's answer; by default its actions, one a line.
        pattern: A regular expression for the next action, in place of the actor's.
    """

    text: str
    commands: Sequence[str] = ()
    reward: float = 0.0
    done: bool = False
    answer: str | None = None
    pattern: str | None = None


class Environment(Protocol):
    """The methods may also be async. A `close()` is called if there is one."""

    def reset(self) -> Observation: ...

    def step(self, action: str, /) -> Observation: ...


class EnvironmentActor(BuiltInActor):
    """Plays one episode an attempt. Its artifacts are `reward` and `ending`.

    Args:
        environment: Makes a fresh environment from the run's `task_data`.
        max_steps: Actions in one episode.
        window: How many of the latest steps the model sees.
        action_pattern: A regular expression for actions, where the environment lists none.
    """

    def __init__(
        self,
        model: Model | str,
        environment: Callable[[Mapping[str, Any]], Environment],
        *,
        max_steps: int = 30,
        window: int = 12,
        action_pattern: str | None = None,
    ) -> None:
        if min(max_steps, window) < 1:
            raise InputError(f"max_steps is {max_steps} and window {window}. Both start at 1.")
        self.model, self.environment = as_model(model, "model"), environment
        self.max_steps, self.window = max_steps, window
        self._free_action = {"pattern": action_pattern} if action_pattern else {"maxLength": 200}

    def check_data(self, data: Mapping[str, Any]) -> None:
        if check := getattr(self.environment, "check_data", None):
            check(data)

    def steps(self, brief: Brief, /) -> Steps[Draft]:
        environment = yield from call(self.environment, brief.data)
        try:
            return (yield from self._play(environment, brief))
        finally:
            if hasattr(environment, "close"):
                yield from call(environment.close)

    def _play(self, environment: Environment, brief: Brief) -> Steps[Draft]:
        opening = seen = yield from call(environment.reset)
        moves: list[Move] = []
        offered: list[Sequence[str]] = []
        while not (ending := self._ending(seen, moves)):
            offered.append(seen.commands)
            prompt = self._prompt(brief, opening, moves, offered)
            useful = [command for command in seen.commands if not _is_futile(command, moves)]
            free = {"pattern": seen.pattern} if seen.pattern else self._free_action
            form = {"enum": useful or list(seen.commands)} if seen.commands else free
            thought, action = yield from _next_action(model_for(brief, self.model), prompt, form)
            seen = yield from call(environment.step, action)
            moves.append({"thought": thought, "action": action, "observation": seen.text})
        answer = "\n".join(move["action"] for move in moves) if seen.answer is None else seen.answer
        return Draft(answer, moves, {"reward": seen.reward, "ending": ending})

    def _ending(self, seen: Observation, moves: list[Move]) -> Ending | None:
        if seen.done:
            return "done"
        latest = [(move["action"], move["observation"]) for move in moves[-5:]]
        if latest and latest.count(latest[-1]) >= 3:  # in a row, or pacing between two places
            return "stuck"
        return "out_of_steps" if len(moves) >= self.max_steps else None

    def _prompt(
        self, brief: Brief, opening: Observation, moves: list[Move], offered: list[Sequence[str]]
    ) -> list[BaseMessage]:
        # The window moves by halves, so that most steps only add to a cached prompt.
        stride = max(1, self.window // 2)
        start = max(0, -(-(len(moves) - self.window) // stride) * stride)
        said = prompting.paragraphs(
            opening.text,
            f"Your task: {prompting.transcript(brief.messages)}",
            brief.notes(),
            "Take one step at a time, after a thought of one short sentence. "
            'Reply as JSON: {"thought": "...", "action": "..."}',
            f"[{start} earlier steps left out]" if start else "",
            f"Possible actions: {'; '.join(offered[start])}" if offered[start] else "",
        )
        prompt: list[BaseMessage] = (
            [SystemMessage(brief.instructions)] if brief.instructions else []
        )
        # As turns, because a small model overlooks a history that is pasted into one message.
        for move, commands in zip(moves[start:], offered[start + 1 :], strict=True):
            step = json.dumps(
                {"thought": move["thought"], "action": move["action"]}, ensure_ascii=False
            )
            prompt += [HumanMessage(said), AIMessage(step)]
            observed = clip(move["observation"], OBSERVATION_CHARACTERS) or "(nothing)"
            said = prompting.paragraphs(observed, _choices(commands, offered[start]))
        return [*prompt, HumanMessage(said)]


def explain_ending(artifacts: Mapping[str, Any], trajectory: Sequence[Move]) -> str:
    """Why an episode stopped before it was done, for feedback."""
    if artifacts["ending"] == "stuck":
        return f"You were stopped because you repeated {trajectory[-1]['action']!r} to no effect."
    if artifacts["ending"] == "out_of_steps":
        return f"You ran out of steps after {len(trajectory)}."
    return ""


def _is_futile(command: str, moves: list[Move]) -> bool:
    """Whether the command just gave the same result twice. A third time would end the episode."""
    results = [move["observation"] for move in moves[-4:] if move["action"] == command]
    return len(set(results)) < len(results)


def _choices(commands: Sequence[str], first: Sequence[str]) -> str:
    """The actions, or how they differ from the first list if that is shorter to read."""
    if not commands:
        return ""
    added = "; ".join(command for command in commands if command not in first)
    gone = "; ".join(command for command in first if command not in commands)
    changes = ["those of the first list", gone and f"except {gone}", added and f"and now {added}"]
    return "Possible actions: " + min(
        "; ".join(commands), ", ".join(filter(None, changes)), key=len
    )


def _next_action(
    model: Model, prompt: list[BaseMessage], form: Mapping[str, Any]
) -> Steps[tuple[str, str]]:
    def read(reply: dict[str, Any]) -> tuple[str, str]:
        # An unlisted action is let through, since the environment's refusal is useful feedback.
        return str(reply.get("thought") or ""), one_line(text_field(reply, "action"))

    action = {"type": "string", **form}
    schema = object_schema({"thought": {"type": "string", "maxLength": 200}, "action": action})
    return (yield from ask_json(model, prompt, schema, read))
