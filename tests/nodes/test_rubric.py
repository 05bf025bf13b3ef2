import json
import random

import pytest

from langgraph_reflexion.core.text import json_objects
from langgraph_reflexion.graphs import InputError
from langgraph_reflexion.models import ScriptedChatModel
from langgraph_reflexion.nodes import Attempt, Criterion, Rubric
from tests.support.loops import text_of, verdict

GOOD = verdict(tone=4, safe=3)
CRITERIA = [Criterion("tone", "Warm, café-like"), Criterion("safe", points=3, minimum=3)]


def judged(reply, **attempt):
    return Rubric(CRITERIA, model=ScriptedChatModel([reply]))(Attempt(**attempt))


@pytest.mark.parametrize(
    "reply",
    [
        GOOD,
        f'<think>{{"a": 1}}</think>{GOOD}',
        f"{verdict(tone=0, safe=0)} no, wait</think>{GOOD}",
        f"Here {{it}} is:\n```json\n{GOOD}\n```\nDone.",
        f"The answer claims {verdict(tone=5, safe=3)}, but I say {GOOD}",
        GOOD[:-1] + ",}",
        GOOD[:-1] + ', "total": 1, "passed": false}',
        '{"Tone": "4/5", "SAFE": 3.0}',
        '{"criteria": [{"name": "tone", "score": 4}, {"name": "safe", "points": "3"}]}',
    ],
)
def test_verdicts_are_read_and_totals_computed_in_code(reply):
    score = judged(reply)
    assert (score.value, score.passed, score.details["total"]) == (7 / 8, True, 7)


def test_a_minimum_fails_a_good_total_and_keys_the_mistake():
    score = judged(verdict(tone=5, safe=2))
    assert (score.value, score.passed) == (7 / 8, False)
    assert score.mistakes == {"safe": "safe 2/3: On safe."}


def test_the_judge_sees_the_whole_answer_and_no_reasoning():
    model = ScriptedChatModel([GOOD])
    answer = "word " * 4000 + "THE END"
    moves = [{"thought": "PRIVATE", "action": "PRIVATE", "observation": ""}]
    Rubric(CRITERIA, model=model)(Attempt(task="Task", answer=answer, trajectory=moves))
    assert answer in text_of(model.calls[0])
    assert "PRIVATE" not in text_of(model.calls[0])


@pytest.mark.parametrize("seed", range(40))
def test_any_object_is_found_after_any_chatter(seed):
    dice = random.Random(seed)

    def noise(pieces):
        return "".join(dice.choices(pieces, k=dice.randint(0, 9)))

    value = {noise("ab{}") + "k": {"r": noise(["{", "}", '"', "\\", ",}", "é", "</think>"])}}
    chatter = noise(["So ", "} ", "{x} ", "```\n", "\n"])
    assert next(json_objects(f"{chatter}{json.dumps(value)}{chatter}")) == value


YAML = """criteria:
  - name: tone
    description: Warm, café-like
  - {Name: safe, Points: "3", minimum: 3.0}
"""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("r.yaml", YAML.encode()),
        ("r.yml", YAML.replace("\n", "\r\n").encode("utf-16")),
        ("r.yaml", YAML.encode("cp1252")),
        ("r.yaml", "tone: Warm, café-like\nsafe: {points: 3, minimum: 3}".encode()),
        ("r.json", json.dumps([vars(criterion) for criterion in CRITERIA]).encode("utf-8-sig")),
    ],
)
def test_files(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    assert Rubric.from_file(tmp_path / name).criteria == CRITERIA


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("", "0 documents"),
        ("criteria: []", "list of 1 to 50"),
        ("- {name: a, pionts: 3}", "pionts.*points"),
        ("- {name: a, minimum: 9}", "minimum 9"),
        ("- a\n- A", "Two criteria"),
        ("a: x\nb: y\na: z", "'a' appears twice"),
        ("a: x\nb: [", "line 2"),
        ("- !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
)
def test_bad_files_name_the_cause(content, named, tmp_path):
    (tmp_path / "r.yaml").write_text(content)
    with pytest.raises(InputError, match=rf"r\.yaml.*{named}"):
        Rubric.from_file(tmp_path / "r.yaml")
