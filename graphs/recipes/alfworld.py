"""Acting in an environment, with an adapter for ALFWorld's household games."""

import json
import re
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from langgraph_reflexion.core.errors import InputError, require_extra
from langgraph_reflexion.graphs.reflexion import Graph, create_reflexion
from langgraph_reflexion.models.wrappers import Model
from langgraph_reflexion.nodes import Attempt, Environment, EnvironmentActor, Observation, Score
from langgraph_reflexion.nodes.actors.environment import explain_ending
from langgraph_reflexion.nodes.evaluators.grading import Evaluators, listed

INSTRUCTIONS = (
    "You act in a text world to complete a task. Go to a place before you use what is there. "
    "Take an object before you work on it. Do not repeat an action that did nothing."
)
HOUSEHOLD = """You do a chore in a house, one action at a time.
1. Find the object that the task names. Go to the places where it is most likely, each only once, \
and open a place that is closed.
2. As soon as you see it, take it. You can carry one thing, so take nothing else.
3. If it must be clean, go to the sinkbasin and clean it. If hot, go to the microwave and heat it. \
If cool, go to the fridge and cool it.
4. Go to the place that the task names, and move the object to it. To examine it under a lamp \
instead, keep it, go to where the desklamp is, and use the desklamp.
For two objects, do this twice. In each thought, say what you carry and what you need next."""
# These commands are not offered: they change nothing, and show nothing new.
_IDLE = ("help", "look", "examine ", "inventory")
_GOAL = re.compile(r'Your task is to: ([^"\n]+)')
_engine = threading.Lock()  # TextWorld's parser is shared by all games


def create_alfworld(
    actor: Model | str,
    evaluators: Evaluators = (),
    *,
    environment: Callable[[Mapping[str, Any]], Environment] | None = None,
    max_steps: int = 30,
    window: int = 12,
    **options: Any,
) -> Graph:
    """A loop whose attempts are episodes, scored by their reward.

    Args:
        actor: A chat model or its name.
        evaluators: Further ones.
        environment: Makes a fresh environment from `task_data`. By default ALFWorld, on the
            `game.tw-pddl` file at `task_data["game"]`.
        max_steps: As in `EnvironmentActor`.
        window: As in `EnvironmentActor`.
        **options: As in `create_reflexion`.
    """
    if environment is None:
        require_extra("alfworld", "ALFWorld", "alfworld")
    player = EnvironmentActor(actor, environment or AlfWorld, max_steps=max_steps, window=window)
    instructions = INSTRUCTIONS if environment else HOUSEHOLD
    defaults: dict[str, Any] = {"instructions": instructions, "name": "alfworld"}
    return create_reflexion(player, [reward, *listed(evaluators)], **defaults | options)


def reward(attempt: Attempt) -> Score:
    ending = explain_ending(attempt.artifacts, attempt.trajectory)
    return Score(attempt.artifacts["reward"], f"The task was not completed. {ending}".strip())


def find_games(path: Path) -> list[dict[str, Any]]:
    """Return a task for each game file at or below `path`. Its text is the game's goal."""
    tasks = []
    for file in sorted(path.rglob("*.tw-pddl")) if path.is_dir() else [path]:
        try:
            goal = _GOAL.findall(json.loads(file.read_bytes())["grammar"])[0]
        except (ValueError, LookupError, TypeError):
            raise InputError(f"{file} is not an ALFWorld game with a goal.") from None
        name = "/".join(file.resolve().parts[-3:])
        tasks.append({"id": name, "task": goal.strip(), "game": str(file)})
    if not tasks:
        raise InputError(f"{path} holds no game.tw-pddl files.")
    return tasks


class AlfWorld:
    """One ALFWorld game as an `Environment`."""

    def __init__(self, data: Mapping[str, Any]) -> None:
        import textworld
        from alfworld.agents.environment.alfred_tw_env import AlfredDemangler

        wanted = textworld.EnvInfos(won=True, admissible_commands=True)
        with _engine:
            self._game = textworld.start(data["game"], wanted, wrappers=[AlfredDemangler()])

    @staticmethod
    def check_data(data: Mapping[str, Any]) -> None:
        if not isinstance(game := data.get("game"), str) or not Path(game).is_file():
            raise InputError(f"task_data['game'] is {game!r}. Use a game.tw-pddl file's path.")

    def reset(self) -> Observation:
        with _engine:
            return _observation(self._game.reset())

    def step(self, action: str, /) -> Observation:
        with _engine:
            return _observation(self._game.step(action)[0])

    def close(self) -> None:
        self._game.close()


def _observation(state: Any) -> Observation:
    text = re.sub(r"^-= .* =-", "", state["feedback"]).strip()
    commands = [x for x in state["admissible_commands"] if not x.startswith(_IDLE)]
    return Observation(text, commands, reward=float(state["won"]), done=bool(state["won"]))
