"""A task file gives the same tasks in any format and encoding, or is refused with the cause."""

import csv
import gzip
import io
import json
import random
import re
from pathlib import Path

import pytest
import yaml

from langgraph_reflexion.graphs import recipes
from langgraph_reflexion.models import ScriptedChatModel
from tests.support.loops import run

TASKS = [{"id": "1", "task": "Café, s’il vous plaît", "answer": "no"}, {"id": "007", "task": "Two"}]
CSV = 'id,task,answer\n1,"Café, s’il vous plaît",no\n007,Two,\n'
JSONL = "".join(json.dumps(task, ensure_ascii=False) + "\n" for task in TASKS)
YAML = "- id: 1\n  task: Café, s’il vous plaît\n  answer: no\n- {id: 007, Question: Two}\n"


@pytest.fixture
def dry_run(reflexion):
    def write_and_run(name, content, *flags):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return reflexion("run", "--tasks", name, "--dry-run", "--json", *flags)

    return write_and_run


@pytest.fixture
def read(dry_run):
    return lambda *arguments: dry_run(*arguments).rows


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", CSV),
        ("t.CSV", "My tasks\n\n" + CSV.replace("id,task,answer", "ID, Prompt ,Answer") + ",,\n\n"),
        ("t.csv", "sep=;\nid;input;answer\n1;Café, s’il vous plaît;no\n;;\n007;Two;\n"),
        ("t.tsv", "id\ttask\tanswer\n1\tCafé, s’il vous plaît\tno\n007\tTwo\n"),
        ("t.jsonl", JSONL + "\n"),
        ("t.json", JSONL),
        ("t.jsonl", json.dumps({"Tasks": TASKS}, indent=2)),
        ("t.yaml", YAML),
        ("t.csv", "Text\n" + CSV),
        ("t.txt", CSV.replace(",", "\t").replace("é\t", "é,")),
        ("pipe", JSONL),
    ],
    ids=range(11),
)
def test_every_form_gives_the_same_tasks(name, text, encoding, read):
    assert read(name, text.encode(encoding)) == TASKS
    assert read(f"{name}.gz", gzip.compress(text.replace("\n", "\r\n").encode(encoding))) == TASKS


def test_chinese_and_plain_text(read):
    found = read("t.txt", "写一首诗，关于秋天。\n\n Two, three \n".encode("gb18030"))
    assert found == [{"task": "写一首诗，关于秋天。"}, {"task": "Two, three"}]
    assert read("t.txt", "诗".encode("gb18030"), "--encoding", "gb18030") == [{"task": "诗"}]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((text, "cp1252") for text in ("It’s", "Résumé", "£5", "Größe", "¿Qué año?")),
        ("Plain words.\n" * 30_000 + "Café", "cp1252"),
        ("Plain words.\n" * 30_000 + "写一首诗", "utf-8"),
        *((text, "gb18030") for text in ("ok\n你", "你好", "解释 DNS")),
        ("秋の詩を書いて", "cp932"),
        *(("ID3 tags, \x1b[2J and +AGE-", name) for name in ("utf-8", "utf-16", "utf-32")),
    ],
    ids=range(14),
)
def test_encodings_are_read_and_a_guess_is_named(text, encoding, read, caplog):
    assert "\n".join(task["task"] for task in read("t.txt", text.encode(encoding))) == text
    assert (encoding in caplog.text) is not encoding.startswith("utf")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Напиши стихотворение об осени.", "cp1251"),
        ("Plain words. " * 3000 + "写一首诗", "gb18030"),
    ],
    ids=range(2),
)
def test_a_wrong_guess_names_the_flag_that_mends_it(text, encoding, read, caplog):
    read("t.txt", text.encode(encoding))
    assert "--encoding" in caplog.text
    assert read("t.txt", text.encode(encoding), "--encoding", encoding) == [{"task": text}]


@pytest.mark.parametrize("seed", range(25))
def test_any_text_survives_any_format(seed, read):
    dice = random.Random(seed)
    pieces = ["a", ",", ";", "\t", '"', "\n", "é", "中", "\u2028", ": ", "#", "\\", "[", "no"]
    tasks = [{"task": f"x{''.join(dice.choices(pieces, k=8))}y", "note": "n"} for _ in range(4)]
    table = io.StringIO()
    writer = csv.DictWriter(table, ["task", "note"], delimiter=dice.choice(",;\t"))
    writer.writeheader()
    writer.writerows(tasks)
    lines = "\n".join(json.dumps(task, ensure_ascii=False) for task in tasks)
    assert read("t.csv", table.getvalue()) == read("t.jsonl", lines) == tasks
    assert read("t.yaml", yaml.safe_dump(tasks)) == tasks


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        ("t.txt", "ok\nПривет, мир".encode("cp1251"), "line 2 .*--encoding"),
        ("t.txt", "ok".encode("utf-16-le"), "NUL.*--encoding"),
        ("t.txt", " \n", "no tasks"),
        ("t.csv", "a,b\n1,2", "no header"),
        ("t.csv", "task\nOne, two", "line 2 has more cells"),
        ("t.csv", 'task,id\nOne,1\n"Two,2\n', "line 3: its quotes"),
        ("t.csv", "task,id\nOne,1\nExported today", "line 3 has one cell"),
        ("t.csv", "task,id\n,1", "line 2 has no task"),
        ("t.csv", "task,Task\na,b", "twice"),
        ("t.csv", "question,input\na,b", "both"),
        ("t.csv", "task,id\na,1\nb,1", "line 3 repeats the id"),
        ("t.csv", b"PK\x03\x04", "workbook"),
        ("t.jsonl", '{"task": "a"}\n\n{"task": }', "line 3: not valid JSON"),
        ("t.jsonl", '{"task": "a", "task": "b"}', "twice"),
        ("t.jsonl", '{"task": 5}', "has 5"),
        ("t.jsonl", '{"task": "a", "n": NaN}', "JSON lacks"),
        ("t.json", "[" * 100_000, "nested"),
        ("t.yaml", "[" * 100_000, "nested"),
        ("t.yaml", "&a [*a]", "nested"),
        ("t.yaml", BOMB, "values"),
        ("t.json.gz", gzip.compress(b"[]")[:-5], "Cannot read"),
        ("t.txt.gz", gzip.compress(b" " * 2**20) * 70, "larger than 64 MB"),
    ],
    ids=range(22),
)
def test_refusals_name_the_cause(name, content, named, dry_run):
    refused = dry_run(name, content)
    assert refused.status == 2
    assert re.search(named, refused.err)


def test_humanevals_format_hides_its_tests_and_keeps_its_helpers(read):
    record = {
        "task_id": "Own/0",
        "prompt": 'def one():\n    return 1\n\ndef two():\n    """Two."""\n',
        "entry_point": "two",
        "canonical_solution": "    return SOLUTION",
        "test": "def check(candidate):\n    assert candidate() == 2",
    }
    (task,) = read("t.jsonl", json.dumps(record))
    assert (task["id"], "SOLUTION" in repr(task), "tests" in task) == ("Own/0", False, False)
    for body, right in (("2 * one()", True), ("3", False)):
        model = ScriptedChatModel(["assert two()", f"def two(): return {body}"])
        assert run(recipes.create_code(model), task["task"], task)["hidden"]["passed"] is right


def test_dry_run_prints_hotpotqas_format_and_calls_nothing(reflexion, openai, tmp_path):
    shared = {"answer": "Sel", "context": [["Sel", ["A river."]]]}
    record = {"_id": "q", "question": "Which?", "supporting_facts": [["Sel", 0]], **shared}
    (tmp_path / "t.json").write_text(json.dumps([record]))
    shown = reflexion("run", "--tasks", "t.json", "--dry-run", "--json")
    assert shown.rows == [{"id": "q", "task": "Which?", **shared}]
    assert (openai.requests, [path.name for path in tmp_path.iterdir()]) == ([], ["t.json"])
