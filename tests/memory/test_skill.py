"""`SKILL.md` is a valid skill, with the lessons that a person or a measurement vouches for."""

import pytest
import yaml

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.memory import Learner


def parts(path):
    before, fields, body = path.read_text(encoding="utf-8").split("---\n", 2)
    assert before == ""
    return yaml.safe_load(fields), body


@pytest.mark.parametrize("name", ["team-lessons", "2027", "no", "a" * 64])
def test_a_skill_is_named_after_its_new_folder(store, tmp_path, name):
    path = tmp_path / "skills" / name / "SKILL.md"
    assert store.export(path) == 0
    fields, _ = parts(path)
    assert (list(fields), fields["name"]) == (["name", "description"], name)
    assert 0 < len(fields["description"]) <= 1024


@pytest.mark.parametrize("name", ["Lessons", "my_skill", "-a", "a-", "a--b", "a b", "a" * 65])
def test_a_folder_that_cannot_name_a_skill_is_refused(store, tmp_path, name):
    with pytest.raises(InputError, match="named after its folder"):
        store.export(tmp_path / name / "SKILL.md")
    assert not list(tmp_path.iterdir())


def test_it_holds_only_shared_lessons_that_are_vouched_for(store, tmp_path):
    store.add("Run the linter.")
    store.add("Use tabs.", trial=True)
    store.reject(store.add("Skip the tests.").id)
    Learner(store).learn(["Hi.", ("assistant", "Yo.")], feedback="Call me Ann.", user="ann")
    path = tmp_path / "lessons/SKILL.md"
    assert store.export(path) == 1
    assert [x for x in parts(path)[1].splitlines() if x[:2] == "- "] == ["- Run the linter."]


def test_an_editor_finds_nothing_to_run_or_fill_in(store, tmp_path):
    store.add("Never write !`date`, $1 or $ARGUMENTS.")
    store.add("Nor this:\n```!\ndate\n```\n---\nname: other")
    store.export(path := tmp_path / "lessons/SKILL.md")
    fields, body = parts(path)
    assert fields["name"] == "lessons" and "!`" not in body and "```!" not in body
    assert r"\$1 or \$ARGUMENTS" in body


@pytest.mark.parametrize(
    "own", ["Mine: !`date`\n", "---\r\nname: lessons # mine\r\ndescription: Ours.\r\n---\r\nMine."]
)
def test_a_second_export_updates_it_and_keeps_a_persons_text(store, tmp_path, own):
    (path := tmp_path / "lessons/SKILL.md").parent.mkdir()
    path.write_bytes(own.encode("utf-8-sig"))
    lesson = store.add("Run the linter.")
    store.export(path)
    first = path.read_bytes()
    store.edit(lesson.id, "Run the tests.")
    store.export(path)
    assert path.read_bytes() == first.replace(b"linter", b"tests") != first
    assert own.encode() in first and parts(path)[0]["name"] == "lessons"


@pytest.mark.parametrize("fields", ["name: other\ndescription: A.", "name: lessons", "a: [", ""])
def test_a_frontmatter_that_is_not_valid_is_named_and_left(store, tmp_path, fields):
    (path := tmp_path / "lessons/SKILL.md").parent.mkdir()
    path.write_text(text := f"---\n{fields}\n---\n")
    with pytest.raises(InputError, match=r"SKILL\.md"):
        store.export(path)
    assert path.read_text() == text
