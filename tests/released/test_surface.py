"""A program that follows a release's docs keeps working. Never regenerate a record: add one."""

import json
import logging
from pathlib import Path

import pytest

from tests.released.surface import ROOT, flags, load, members, programs, routes

pytest.importorskip("mcp")

RELEASES = {
    x.stem: json.loads(x.read_bytes()) for x in sorted(Path(__file__).parent.glob("*.json"))
}
# tests/test_docs.py runs those that today's docs still have.
REWRITTEN = {
    f"{name}/{page}": code
    for name, release in RELEASES.items()
    for page, code in release["programs"].items()
    if code not in programs().values()
}
each_release = pytest.mark.parametrize("release", RELEASES.values(), ids=RELEASES)


def assert_accepts_the_same_calls(then, now, where):
    def bare(names):
        return [name.strip("!") for name in names]

    assert bare(now[0])[: len(then[0])] == bare(then[0]), where
    assert set(bare(then[1])) <= set(bare(now[0] + now[1])), where
    assert {x for x in now[0] + now[1] if x.endswith("!")} <= {*then[0], *then[1]}, where


@pytest.mark.parametrize("page", REWRITTEN)
def test_its_examples_still_run(page, openai, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.NOTSET, "langgraph_reflexion")  # undoes the level that a page sets
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    exec(compile(REWRITTEN[page], page, "exec"), {"__name__": "__main__"})


@each_release
def test_every_name_takes_the_same_arguments(release):
    for path, then in release["names"].items():
        package, name = path.split(":")
        now = members(getattr(load(package), name))
        for member, signature in then.items():
            assert member in now, f"{path} lost {member}"
            if signature:
                assert_accepts_the_same_calls(signature, now[member], f"{path}.{member}")


@each_release
def test_every_flag_and_choice_stays(release):
    now = flags(load("cli.arguments").parser())
    for flag, choices in release["flags"].items():
        assert set(choices) <= set(now[flag]), flag


@each_release
def test_every_route_and_graph_is_still_served(release):
    assert set(release["routes"]) <= set(routes())
    assert set(release["served"]) <= set(
        json.loads((ROOT / "langgraph.json").read_text())["graphs"]
    )
