import sqlite3
from contextlib import closing

import pytest

from langgraph_reflexion.graphs import InputError
from langgraph_reflexion.graphs.recipes import create_sql
from langgraph_reflexion.graphs.recipes.sql.database import Database, QueryError
from langgraph_reflexion.memory import LessonStore
from langgraph_reflexion.models import ScriptedChatModel
from tests.support.loops import run, text_of

SCRIPT = """
CREATE TABLE person (id INTEGER PRIMARY KEY AUTOINCREMENT, nm_last TEXT);
CREATE TABLE "the sales" (buyer INT REFERENCES person, amount REAL);
INSERT INTO person (nm_last) VALUES ('Öz'), ('Amy');
INSERT INTO "the sales" VALUES (1, 0.1), (1, 0.2), (2, 5);
"""
NAMES = "SELECT nm_last FROM person"


@pytest.fixture(params=["shop.sql", "a shop?#.db"])
def path(request, tmp_path):
    path = tmp_path / request.param
    if path.suffix == ".sql":
        path.write_text(SCRIPT.replace("\n", "\r\n"), encoding="utf-16")
    else:
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(SCRIPT)
    return path


def attempt(path, reply, reference=NAMES, **options):
    graph = create_sql(ScriptedChatModel([reply]), database=path, max_attempts=1, **options)
    return run(graph, data={"answer": reference})["attempts"][0]


def test_a_retry_gets_the_complaint_and_the_model_sees_no_rows_or_reference(path):
    replies = ["SELECT surname FROM person", "SELECT 1", f"Here:\n```sql\n{NAMES};\n```"]
    model = ScriptedChatModel(replies)
    graph = create_sql(model, database=path, strategy="refine", instructions="Be brief.")
    assert run(graph, data={"answer": f"{NAMES} WHERE id"})["answer"] == NAMES
    assert model.calls[0][0].text.endswith(
        'person(id integer, nm_last text)\n"the sales"(buyer int references person, amount real)'
        "\n\nBe brief."
    )
    assert "no such column: surname" in model.calls[1][-1].text
    assert "wrong rows" in model.calls[2][-1].text
    assert not any(x in text_of(prompt) for prompt in model.calls for x in ("Amy", "WHERE id"))


@pytest.mark.parametrize(
    ("query", "reference", "passes"),
    [
        (f"{NAMES} ORDER BY 1", NAMES, True),
        (NAMES, f"{NAMES} ORDER BY 1", False),
        (NAMES, f"SELECT * FROM ({NAMES} ORDER BY 1) WHERE 'order by' > ''", True),
        ('SELECT SUM(amount) FROM "the sales" WHERE buyer = 1', "SELECT 0.3", True),
        ("SELECT 5.0", "SELECT 5", True),
        ("SELECT '5'", "SELECT 5", False),
        ("SELECT * FROM person", NAMES, False),
        ("SELECT value FROM json_each('[1, 2, 2]')", "SELECT id FROM person", True),
    ],
)
def test_rows_decide(path, query, reference, passes):
    assert attempt(path, query, reference)["passed"] is passes


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM person",
        "DROP TABLE person",
        "WITH x AS (SELECT 1) UPDATE person SET nm_last = '' RETURNING 1",
        "UPDATE sqlite_master SET sql = ''",
        "SELECT 1; DELETE FROM person",
        "PRAGMA query_only = OFF",
        "ATTACH '{}/other.db' AS other",
        "VACUUM INTO '{}/other.db'",
        "CREATE TEMP TABLE t AS SELECT 1",
        "SELECT load_extension('x')",
        "SELECT zeroblob(1 << 29)",
        "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) SELECT x FROM n",
        "-- nothing",
        "SELECT '\0'",
    ],
)
def test_a_query_can_only_read(path, query):
    database, before = Database(path), path.read_bytes()
    with pytest.raises(QueryError):
        database.rows(query.format(path.parent))
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)
    assert len(database.rows(NAMES)) == 2


def test_an_endless_query_is_stopped(path):
    endless = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x FROM n) SELECT COUNT(*) FROM n"
    assert "over 0.1 seconds" in attempt(path, endless, timeout=0.1)["scores"][0]["feedback"]


@pytest.mark.parametrize(("reference", "kept"), [(NAMES, 1), (None, 0), (f"{NAMES} WHERE 0", 0)])
def test_only_a_query_known_to_be_right_is_an_example(path, reference, kept):
    with LessonStore(examples=1) as store:
        assert attempt(path, reference or NAMES, reference, memory=store)["passed"]
        assert len(store.examples()) == kept


def test_a_broken_reference_is_refused_before_the_model_is_asked(path):
    with pytest.raises(InputError, match=r"reference.*no such table: staff"):
        attempt(path, OSError("asked"), "SELECT * FROM staff")


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (None, "No such file"),
        (b"", "no tables"),
        (b"name,price\nx,1\n", "neither a SQLite file nor a script"),
        (b"SQLite format 3\0" + b"x" * 200, "Cannot read the database"),
        (b"CREATE TABLE t (x); ATTACH 'FOLDER/out.db' AS o;", "attached"),
        (b"CREATE TABLE t (x); VACUUM INTO 'FOLDER/out.db';", "attached"),
    ],
)
def test_a_bad_database_is_named(tmp_path, content, named):
    if content is not None:
        (tmp_path / "x").write_bytes(content.replace(b"FOLDER", bytes(tmp_path)))
    with pytest.raises(InputError, match=named):
        Database(tmp_path / "x")
    assert not (tmp_path / "out.db").exists()


def test_a_url_is_refused_without_showing_its_password():
    with pytest.raises(InputError, match="SQLite file") as caught:
        Database("postgresql://me:secret@localhost/shop")
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("data", [{"expected": NAMES}, {"answer": ["SELECT 2", NAMES]}])
def test_a_reference_grades_under_either_name_and_in_a_list(path, data):
    for reply, passes in (("SELECT 1", False), (NAMES, True)):
        graph = create_sql(ScriptedChatModel([reply]), database=path, max_attempts=1)
        assert run(graph, data=data)["passed"] is passes


HINT = "Replace 'AMY' with 'Amy', which is how the database spells it."
NO_ROWS = "The query ran, but returned no rows."


@pytest.mark.parametrize(
    ("where", "reference", "options", "said"),
    [
        ("nm_last = 'AMY'", NAMES, {}, HINT),
        ("person.NM_LAST IN ('AMY')", None, {}, HINT),
        ("nm_last = 'AMY'", NAMES, {"hints": False}, NO_ROWS),
        ("nm_last = 'Bob'' OR 1'", NAMES, {}, NO_ROWS),
        ("nm_last = 'Amy' AND 0", NAMES, {}, NO_ROWS),
        ("UPPER(nm_last) = 'AMY' AND 0", NAMES, {}, NO_ROWS),
        ("nm_last = 'AMY' COLLATE NOCASE", None, {}, ""),
    ],
)
def test_a_value_in_the_wrong_case_is_named(path, where, reference, options, said):
    (score,) = attempt(path, f"{NAMES} WHERE {where}", reference, **options)["scores"]
    assert (score["passed"], score["feedback"]) == (not said, said)


def test_a_value_in_the_wrong_case_becomes_a_rule(path, store):
    model = ScriptedChatModel([f"{NAMES} WHERE nm_last = '{x}'" for x in ("AMY", "Amy")])
    graph = create_sql(model, database=path, memory=store, strategy="refine")
    assert run(graph, "Is there an AMY?")["best"] == 2
    assert [lesson.fix for lesson in store.lessons()] == ["'AMY' -> 'Amy'"]
