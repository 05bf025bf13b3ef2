"""`reflexion init` changes no setting that it did not make."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from langgraph_reflexion.cli.editors.hook import EVENTS

SETTINGS = Path(".claude/settings.json")
LINT = {"matcher": "Bash", "hooks": [{"type": "command", "command": "echo 'reflexion hook'"}]}
THEIRS = {"model": "é", "hooks": {"PreToolUse": [LINT]}, "env": {}, "a": [1]}


def write(content):
    SETTINGS.parent.mkdir(exist_ok=True)
    SETTINGS.write_bytes(content.encode() if isinstance(content, str) else content)
    return SETTINGS.read_bytes()


def commands(path=SETTINGS):
    hooks = json.loads(path.read_bytes())["hooks"]
    return {event: hooks[event][-1]["hooks"][0]["command"] for event in EVENTS}


@pytest.mark.parametrize(("editor", "file"), [((), SETTINGS), (["codex"], ".codex/hooks.json")])
def test_it_adds_a_hook_for_each_event_once(reflexion, editor, file):
    done = reflexion("init", *editor)
    assert (done.status, str(file) in done.out, "--remove" in done.out) == (0, True, True)
    assert all(x.endswith("reflexion hook") for x in commands(Path(file)).values())
    assert Path(".reflexion").is_dir() and not Path(".mcp.json").exists()
    before = Path(file).stat()
    assert "already" in reflexion("init", *editor).out
    assert (Path(file).stat().st_ino, Path(file).stat().st_size) == (before.st_ino, before.st_size)


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(THEIRS),
        json.dumps(THEIRS, indent=4, ensure_ascii=False) + "\n",
        "\ufeff" + json.dumps(THEIRS, indent="\t").replace("\n", "\r\n"),
        '{\n  "z": ["a", "]}"],\n\n  "n" : 1.50e3\n}\n',
    ],
)
def test_the_rest_of_the_file_stays_byte_for_byte(reflexion, text):
    before = write(text)
    SETTINGS.chmod(0o640)
    assert reflexion("init").status == 0
    after = SETTINGS.read_bytes()
    rest = iter(after)
    assert all(byte in rest for byte in before) and len(commands()) == len(EVENTS)
    assert after.count(b"\r\n") == (after.count(b"\n") if "\r" in text else 0)
    assert reflexion("init", "--remove").status == 0
    assert (SETTINGS.read_bytes(), SETTINGS.stat().st_mode & 0o777) == (before, 0o640)


@pytest.mark.parametrize("indent", [None, 2, 4, "\t"])
def test_the_hooks_are_indented_as_the_file_is(reflexion, indent):
    write(json.dumps(THEIRS, indent=indent))
    reflexion("init")
    assert SETTINGS.read_text() == json.dumps(json.loads(SETTINGS.read_text()), indent=indent)


@pytest.mark.parametrize(
    "content",
    [
        '{"a": 1,}',
        "// mine\n{}",
        "[]",
        '{"hooks": []}',
        '{"hooks": {"Stop": {}}}',
        '{"hooks": {"Stop": [{"hooks": ["x"]}]}}',
        '{"a": 1, "a": 2}',
        "{}".encode("utf-16"),
    ],
)
def test_settings_that_cannot_be_read_are_named_and_left(reflexion, content):
    before = write(content)
    done = reflexion("init")
    assert (done.status, str(SETTINGS) in done.err, SETTINGS.read_bytes()) == (2, True, before)
    assert not Path(".reflexion").exists()


@pytest.mark.parametrize("option", ["--embeddings=x", "--namespace=", "--memory=", "--memory=file"])
def test_a_bad_option_changes_nothing(reflexion, tmp_path, option):
    Path("file").touch()
    assert reflexion("init", option).status == 2
    assert [x.name for x in tmp_path.iterdir()] == ["file"]


def test_a_hook_that_a_person_has_edited_is_kept(reflexion):
    own = {"type": "command", "command": "uv run reflexion hook --namespace web"}
    write(json.dumps({"hooks": {"Stop": [{"hooks": [own, *LINT["hooks"]]}]}}))
    assert "options are kept" in reflexion("init").out
    assert set(commands().values()) == {own["command"]}
    reflexion("init", "--remove")
    assert json.loads(SETTINGS.read_text()) == {"hooks": {"Stop": [{"hooks": LINT["hooks"]}]}}


@pytest.mark.parametrize("inside", [True, False])
def test_the_command_finds_the_program_and_keeps_text_as_text(
    reflexion, tmp_path, tmp_path_factory, monkeypatch, inside
):
    odd = """it's "$(odd)" `x`"""
    (scripts := (tmp_path if inside else tmp_path_factory.mktemp("env")) / odd).mkdir()
    (scripts / "reflexion").write_text('#!/bin/sh\nprintf "%s\\n" "$@"')
    (scripts / "reflexion").chmod(0o755)
    monkeypatch.setattr("sysconfig.get_path", lambda _: str(scripts))
    monkeypatch.setenv("PATH", os.defpath)
    reflexion("init", "--namespace", odd, "--memory", tmp_path / "my lessons")
    command = commands()["Stop"]
    assert str(tmp_path) not in command
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(tmp_path))
    said = subprocess.check_output(command, shell=True, text=True, cwd=".claude")
    assert said.splitlines() == ["hook", "--memory=my lessons", f"--namespace={odd}"]


@pytest.mark.parametrize("hub", ["refuses", pytest.param("is silent", marks=pytest.mark.slow)])
def test_it_works_offline(tmp_path, hub):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if hub == "is silent":
            server.listen()
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        done = subprocess.run(
            [Path(sys.executable).with_name("reflexion"), "init"],
            cwd=tmp_path,
            env={"HOME": str(tmp_path / "home"), "HF_ENDPOINT": url},
            capture_output=True,
            text=True,
            timeout=120,
        )
    assert (done.returncode, "again when online" in done.stderr) == (0, True)
    assert commands(tmp_path / SETTINGS)
