"""With no options, a store's files are private, and a person's lesson is kept as it was written."""

import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import PureWindowsPath

import pytest
from markdown_it import MarkdownIt

from langgraph_reflexion.core.files import sqlite_uri
from langgraph_reflexion.graphs import (
    InputError,
    LessonMiddleware,
    ModelError,
    Policy,
    create_reflexion,
)
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.models import MultilingualEmbeddings, ScriptedChatModel

COMMANDS = "export DB=test\n# slow\nuv run pytest \\\n  --all <in\n```\nunset DB"


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return path.stat().st_mode & 0o777


def git(folder, *arguments):
    return subprocess.check_output(["git", *arguments], cwd=folder, text=True)


@pytest.mark.parametrize("before", ["missing", "empty", "a store", "other files"])
def test_a_folder_is_private_and_git_passes_over_it(tmp_path, before):
    git(tmp_path, "init", "-q")
    folder = tmp_path / "memory"
    if before == "a store":
        LessonStore(folder).close()
        (folder / ".gitignore").unlink()
    elif before != "missing":
        folder.mkdir()
    if shared := before == "other files":
        (folder / "mine.txt").touch()
    with LessonStore(folder) as store:
        store.add("Name the deadline.", task="A refund?")
    assert (mode(folder), mode(folder / "ledger.sqlite3")) == (0o755 if shared else 0o700, 0o600)
    assert git(tmp_path, "add", "-n", ".") == "add 'memory/mine.txt'\n" * shared


def test_a_gitignore_of_the_users_stays(tmp_path):
    (tmp_path / ".gitignore").write_text("mine\n")
    LessonStore(tmp_path).close()
    assert (tmp_path / ".gitignore").read_text() == "mine\n"


@pytest.mark.parametrize("name", ["lessons.jsonl", "AGENTS.md"])
@pytest.mark.parametrize("wanted", [0o600, 0o664])
def test_an_export_keeps_a_files_mode_and_a_link_to_it(store, tmp_path, name, wanted):
    (file := tmp_path / "real").touch()
    file.chmod(wanted)
    (link := tmp_path / name).symlink_to(file)
    store.add("Be kind.")
    store.export(link)
    assert (mode(file), link.is_symlink(), "Be kind." in file.read_text()) == (wanted, True, True)


def test_a_windows_share_is_a_path_that_sqlite_takes(tmp_path):
    share = sqlite_uri(PureWindowsPath(r"\\nas\team\my lessons\ledger"), "rw")
    assert share == "file:////nas/team/my%20lessons/ledger?mode=rw"
    assert sqlite_uri(PureWindowsPath(r"C:\a?b"), "ro") == "file:///C:/a%3Fb?mode=ro"
    here = PureWindowsPath(f"/{tmp_path}/a#b")  # to Linux, //tmp is /tmp
    with closing(sqlite3.connect(sqlite_uri(here, "rwc"), uri=True)) as connection:
        connection.execute("CREATE TABLE t (x)")
    assert (tmp_path / "a#b").exists()


@pytest.mark.parametrize("words", ["Step {} of the policy. ", "第{}条规则。"])
def test_a_persons_rule_is_sent_whole_or_refused(store, tmp_path, words):
    rule, longer = ("".join(map(words.format, range(count))).strip() for count in (150, 900))
    lesson = store.add(rule)
    assert rule in Learner(store).recall("Hello?").prompt
    store.export(file := tmp_path / "lessons.jsonl")
    file.write_text(file.read_text().replace(rule, longer))
    for change in (
        lambda: store.add(longer),
        lambda: store.edit(lesson.id, longer),
        lambda: store.load(file),
    ):
        with pytest.raises(InputError, match="budget is 1,500"):
            change()
    assert [x.text for x in store.lessons()] == [rule]


@pytest.mark.parametrize("task", [None, "Run the tests"])
def test_a_lessons_lines_never_run_together(store, task):
    store.add(COMMANDS, task=task)
    (block,) = (x for x in MarkdownIt().parse(store.markdown()) if x.type == "fence")
    assert block.content == COMMANDS + "\n"
    assert "\n- export DB=test ⏎ # slow ⏎ uv run" in Learner(store).recall("Run the tests").prompt


def test_the_command_shows_a_lesson_that_was_said_twice(reflexion):
    with LessonStore(".reflexion") as store:
        for user in ("ann", "bob"):
            chat = [("user", "A refund?"), ("assistant", "Write to us.")]
            Learner(store).learn(chat, feedback="Name the deadline.", by=user)
        (lesson,) = store.lessons()
    assert "copies     1\n" in reflexion("lessons", "show", lesson.id).out


def a_served_loop(store):
    return create_reflexion(ScriptedChatModel([]), lambda _: True, memory=store, policy=Policy())


def a_service(store):
    return pytest.importorskip("tests.support.service").create_app(store, tokens="")


@pytest.mark.parametrize("start", [LessonMiddleware, a_service, a_served_loop])
def test_the_embedding_loads_at_the_start_and_a_failure_only_warns(
    store, start, monkeypatch, caplog
):
    def load(self):
        raise ModelError("The hub is down.")

    monkeypatch.setattr(MultilingualEmbeddings, "loaded", False)
    monkeypatch.setattr(MultilingualEmbeddings, "load", load)
    start(store)
    assert "could not be loaded. The hub is down." in caplog.text
