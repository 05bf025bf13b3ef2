"""A program written against a release keeps working. Never regenerate a record: add one."""

import json
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.released.surface import flags, load, members
from tests.support.servers import ROOT

POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
# A default may give way to one that does the same for every call and store of the release.
SUCCESSORS = {("approval", "False"): "None", ("max_attempts", "3"): "None"}
SUCCESSORS |= {("sandbox", "None"): "True", ("invert", "False"): "None"}


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.json")), ids=lambda path: path.stem)
def release(request):
    return json.loads(request.param.read_text())


def assert_accepts_the_same_calls(then, now, where):
    positional = [one for one in then if one[1] in POSITIONAL]
    assert [one[:2] for one in now[: len(positional)]] == [one[:2] for one in positional], where
    defaults = {name: default for name, _, default in now}
    for name, _, default in then:
        assert name in defaults, f"{where} lost {name}"
        same = defaults.pop(name) in (default, SUCCESSORS.get((name, default)))
        assert same or default == "required", f"{where} has another {name}"
    assert "required" not in [defaults.get(name) for name, kind, _ in now if "VAR" not in kind]


def test_every_module_imports(release):
    for module in release["modules"]:
        if module == "graphs.server.graphs":  # importing it opens a store
            assert find_spec(f"langgraph_reflexion.{module}")
        else:
            assert load(module)


def test_every_public_name_takes_the_same_arguments(release):
    for path, then in release["names"].items():
        package, name = path.split(":")
        thing = getattr(load(package), name)
        assert name in load(package).__all__
        assert getattr(load(then["home"]), name) is thing  # as a pickle finds it
        now = members(thing)
        for member, signature in then["members"].items():
            assert member in now, f"{path} lost {member}"
            if signature:
                assert_accepts_the_same_calls(signature, now[member], f"{path}.{member}")


def test_every_flag_and_choice_stays(release):
    now = flags(load("cli.arguments").parser())
    for flag, choices in release["flags"].items():
        assert set(choices) <= set(now[flag]), flag


def test_every_graph_is_still_served(release):
    served = json.loads((ROOT / "langgraph.json").read_text())["graphs"]
    assert release["served"].items() <= served.items()
