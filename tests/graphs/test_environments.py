import json
import os
from importlib.util import find_spec
from pathlib import Path

import pytest

from langgraph_reflexion.graphs.recipes import create_alfworld
from langgraph_reflexion.graphs.recipes.alfworld import find_games
from langgraph_reflexion.models import ScriptedChatModel
from langgraph_reflexion.nodes import Observation
from tests.support.loops import run, steps, text_of


@pytest.fixture
def corridors():
    made = []

    class Corridor:
        def __init__(self, data):
            self.place, self.closed = 0, False
            made.append(self)

        def reset(self):
            return Observation("A corridor.", ["wait", "walk"])

        async def step(self, action):
            self.place += action == "walk"
            share, end = self.place / 10, self.place == 10
            return Observation(f"At metre {self.place}.", ["wait", "walk"], share, end)

        def close(self):
            self.closed = True

    return Corridor, made


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_trials_end_early_and_the_reflector_is_told_why(mode, corridors):
    environment, made = corridors
    script = [*steps("wait", "wait", "wait"), "One.", *steps("wait", *["walk"] * 9), "Two."]
    model = ScriptedChatModel([*script, *steps(*["walk"] * 10)])
    graph = create_alfworld(model, environment=environment, max_steps=10, window=4, threshold=1)
    result = run(graph, mode=mode)
    assert [attempt["score"] for attempt in result["attempts"]] == [0, 0.9, 1]
    assert "repeated 'wait' to no effect" in text_of(model.calls[3])
    assert "ran out of steps" in text_of(model.calls[14])
    last = text_of(model.calls[-1])
    assert ("Two." in last, "metre 9" in last, "metre 5" in last) == (True, True, False)
    assert [corridor.closed for corridor in made] == [True] * 3


def test_pacing_between_two_actions_is_stuck_too(corridors):
    model = ScriptedChatModel(steps("wait", "sit", "wait", "sit", "wait"))
    result = run(create_alfworld(model, environment=corridors[0], max_attempts=1))
    assert result["attempts"][0]["artifacts"]["ending"] == "stuck"


def test_the_environment_is_closed_when_the_model_fails(corridors):
    environment, made = corridors
    with pytest.raises(OSError):
        run(create_alfworld(ScriptedChatModel([OSError()]), environment=environment))
    assert made[0].closed


def test_admissible_commands_constrain_the_model(corridors, openai):
    assert run(create_alfworld("openai:m", environment=corridors[0]))["passed"]
    schema = openai.requests[0]["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["action"]["enum"] == ["wait", "walk"]


ROOM = """(define (problem study) (:domain alfred)
(:objects agent1 - agent  MugType DeskLampType - otype  DeskType DrawerType - rtype
  Mug_bar_1 DeskLamp_bar_1 - object  Desk_bar_1 Desk_bar_2 Drawer_bar_1 Drawer_bar_2 - receptacle
  loc_bar_0 loc_bar_1 loc_bar_2 loc_bar_3 loc_bar_4 - location)
(:init (atLocation agent1 loc_bar_0)
  (objectType Mug_bar_1 MugType) (pickupable Mug_bar_1) (canContain DeskType MugType)
  (objectType DeskLamp_bar_1 DeskLampType) (toggleable DeskLamp_bar_1)
  (receptacleType Desk_bar_1 DeskType) (receptacleAtLocation Desk_bar_1 loc_bar_1)
  (receptacleType Desk_bar_2 DeskType) (receptacleAtLocation Desk_bar_2 loc_bar_2)
  (receptacleType Drawer_bar_1 DrawerType) (receptacleAtLocation Drawer_bar_1 loc_bar_3)
  (receptacleType Drawer_bar_2 DrawerType) (receptacleAtLocation Drawer_bar_2 loc_bar_4)
  (inReceptacle Mug_bar_1 Desk_bar_2) (objectAtLocation Mug_bar_1 loc_bar_2)
  (inReceptacle DeskLamp_bar_1 Desk_bar_2) (objectAtLocation DeskLamp_bar_1 loc_bar_2))
(:goal (and (holds agent1 Mug_bar_1) (isToggled DeskLamp_bar_1))))"""
GOAL = "examine the mug with the desklamp."


@pytest.mark.skipif(not find_spec("alfworld"), reason="needs the alfworld extra")
@pytest.mark.filterwarnings("ignore")  # the engine's own deprecations and open files
def test_a_game_of_the_real_alfworld_engine_is_won_after_a_reflection(tmp_path):
    """On a room of our own, or on the published game if ALFWORLD_GAMES names its folder."""
    from alfworld.info import ALFRED_PDDL_PATH, ALFRED_TWL2_PATH

    grammar = Path(ALFRED_TWL2_PATH).read_text().replace("UNKNOWN GOAL.", GOAL)
    game = {"pddl_domain": Path(ALFRED_PDDL_PATH).read_text(), "pddl_problem": ROOM}
    (tmp_path / "game.tw-pddl").write_text(json.dumps({**game, "grammar": grammar}))
    games = find_games(Path(os.environ.get("ALFWORLD_GAMES", tmp_path)))
    task = next(game for game in games if game["task"] == GOAL)

    wander = ["go to drawer 1", "go to drawer 2", "go to desk 2", *["use desklamp 1"] * 3]
    win = ["go to desk 1", "take mug 1 from desk 1", "use desklamp 1"]
    model = ScriptedChatModel([*steps(*wander), "The lamp is at desk 1.", *steps(*win)])
    result = run(create_alfworld(model), task["task"], task)
    assert [a["artifacts"] for a in result["attempts"]] == [
        {"reward": 0, "ending": "stuck"},
        {"reward": 1, "ending": "done"},
    ]
    assert all(x in text_of(model.calls[7]) for x in ("The lamp is at desk 1.", "go to desk 2;"))


def test_each_step_extends_the_last_prompt_and_a_futile_action_is_withdrawn(corridors, openai):
    script = iter(steps("wait", "wait", "walk"))
    openai.reply = lambda request: next(script)
    run(create_alfworld("openai:m", environment=corridors[0], max_steps=3, max_attempts=1))
    first, second, third = (request["messages"] for request in openai.requests)
    assert (third[: len(second)], second[: len(first)]) == (second, first)
    schema = openai.requests[2]["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["action"]["enum"] == ["walk"]
