"""A results file resumes, or is refused and left as it is."""

import json
import os
import random
import shutil
from pathlib import Path

import pytest

SAMPLE = Path(__file__).with_name("released")
RESULTS = (SAMPLE / "out.jsonl").read_bytes()
COMMAND = ("run", "--tasks", "tasks.jsonl", "--no-memory", "--json", "--out")


@pytest.fixture
def resume(reflexion):
    shutil.copytree(SAMPLE, ".", dirs_exist_ok=True)
    return lambda *options: reflexion(*COMMAND, "out.jsonl", *options)


def test_results_of_the_first_release_resume(resume, openai):
    for shown in (resume(), resume()):
        assert (shown.out, openai.requests) == (RESULTS.decode(), [])
        assert "older version" in shown.err
    Path("tasks.jsonl").write_text(Path("tasks.jsonl").read_text().replace("Sel", "Tor"))
    assert "has changed" in resume().err


@pytest.mark.parametrize("seed", range(3))
def test_a_file_cut_anywhere_keeps_its_whole_lines(seed, resume):
    first, second, *_ = RESULTS.splitlines(keepends=True)
    Path("out.jsonl").write_bytes(first + second[: random.Random(seed).randrange(len(second))])
    assert resume("--limit", 1).rows == [json.loads(first)]
    assert Path("out.jsonl").read_bytes() == first


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("out.jsonl", b"[" + b",".join(RESULTS.splitlines()) + b"]"),
        ("out.jsonl", RESULTS + b'{"my": "note"}'),
        ("out.jsonl", RESULTS + b"My note"),
        ("out.jsonl", RESULTS.decode().encode("utf-16")),
        ("out.jsonl.meta", b'{"format": 1}'),
    ],
    ids=range(5),
)
def test_an_edited_file_is_refused_and_loses_nothing(name, content, resume):
    Path(name).write_bytes(content)
    shown = resume()
    assert (shown.status, name in shown.err, Path(name).read_bytes()) == (2, True, content)


def test_a_pipe_is_refused(resume, reflexion):
    os.mkfifo("pipe")
    assert "ordinary file" in reflexion(*COMMAND, "pipe").err
