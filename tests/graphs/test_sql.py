import itertools
import random
import sqlite3
from contextlib import closing

import pytest

from langgraph_reflexion.graphs import InputError
from langgraph_reflexion.graphs.recipes import create_sql
from langgraph_reflexion.graphs.recipes.sql import syntax
from langgraph_reflexion.graphs.recipes.sql.database import Database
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


def feedback(path, query):
    """What a query without a reference is told: nothing, if it runs."""
    return attempt(path, query, None)["scores"][0]["feedback"]


def returns(path, query, rows):
    return attempt(path, query, f"VALUES {rows}")["passed"]


def schema(path):
    """The tables as the model sees them."""
    model = ScriptedChatModel(["SELECT 1"])
    run(create_sql(model, database=path))
    return model.calls[0][0].text.partition("The tables:\n")[2]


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
        "WITH x AS (SELECT 1) INSERT INTO person SELECT 9, 'x' RETURNING 1",
        "/* SELECT */ PRAGMA table_info(person)",
        "VACUUM INTO (SELECT '{}/other.db')",
        "SELECT fts3_tokenizer('simple')",
        "BEGIN",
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
    before, model = path.read_bytes(), ScriptedChatModel([query.format(path.parent), NAMES])
    graph = create_sql(model, database=path, max_attempts=1)
    (score,) = run(graph)["attempts"][0]["scores"]
    assert (score["status"], score["passed"]) == ("graded", False)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)
    assert run(graph, data={"answer": "VALUES ('Öz'), ('Amy')"})["passed"]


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
        (b"CREATE TABLE t (x); ATTACH 'FOLDER/out' || '.db' AS o;", "attached"),
        (b"CREATE TABLE t (x); VACUUM INTO 'FOLDER/out' || '.db';", "attached"),
        (b"CREATE VIEW v AS SELECT * FROM gone;", "no such table: main.gone"),
    ],
)
def test_a_bad_database_is_named(tmp_path, content, named):
    if content is not None:
        (tmp_path / "x").write_bytes(content.replace(b"FOLDER", bytes(tmp_path)))
    with pytest.raises(InputError, match=named):
        schema(tmp_path / "x")
    assert not (tmp_path / "out.db").exists()


def test_a_url_is_refused_without_showing_its_password():
    with pytest.raises(InputError, match="SQLite file") as caught:
        schema("postgresql://me:secret@localhost/shop")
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
        ("[nm_last] IN ('Bob', 'AMY')", None, {}, HINT),
        ('"nm_last" == "AMY"', None, {}, HINT),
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


@pytest.mark.parametrize(("name", "told"), [("AMY", False), ("Bob", True)])
def test_a_retry_that_has_the_exact_edit_is_not_asked_for_a_different_query(path, name, told):
    model = ScriptedChatModel([f"{NAMES} WHERE nm_last = '{name}'", NAMES])
    run(create_sql(model, database=path, strategy="refine"), data={"answer": NAMES})
    assert ("Write a different query" in model.calls[1][-1].text) is told


def test_a_value_in_the_wrong_case_becomes_a_rule(path, store):
    model = ScriptedChatModel([f"{NAMES} WHERE nm_last = '{x}'" for x in ("AMY", "Amy")])
    graph = create_sql(model, database=path, memory=store, strategy="refine")
    assert run(graph, "Is there an AMY?")["best"] == 2
    assert [lesson.fix for lesson in store.lessons()] == ["'AMY' -> 'Amy'"]


@pytest.fixture(params=["script", "file"])
def build(request, tmp_path):
    """Makes a database from statements, as a script or as a file."""

    def build(script):
        path = tmp_path / request.param
        if request.param == "script":
            path.write_text(script, encoding="utf-8")
        else:
            with closing(sqlite3.connect(path)) as connection:
                connection.executescript(script)
        return path

    return build


def declared(name, definition):
    """As a dump declares a virtual table, whether or not its module is there."""
    return f"""PRAGMA writable_schema = ON; INSERT INTO sqlite_master
        VALUES ('table', '{name}', '{name}', 0, 'CREATE VIRTUAL TABLE {name} USING {definition}');
        PRAGMA writable_schema = OFF;"""


@pytest.mark.parametrize(
    ("stale", "complaint"),
    [
        ("CREATE VIEW old AS SELECT * FROM gone;", "no such table"),
        ("CREATE VIEW old AS SELECT nm_first FROM person;", "no such column"),
        ("CREATE VIEW old AS SELECT initials(nm_last) AS nm_last FROM person;", "no such function"),
        ("CREATE VIEW old AS SELECT id FROM person ORDER BY nm_last COLLATE x;", "collation"),
        ("CREATE VIEW old AS SELECT * FROM o; CREATE VIEW o AS SELECT * FROM old;", "circularly"),
        (declared("old", "absent(nm_last)"), "no such module"),
        ("CREATE VIRTUAL TABLE old USING fts5(a); DROP TABLE old_data;", "constructor failed"),
    ],
)
def test_what_cannot_be_read_is_left_out_and_the_rest_works(path, build, stale, complaint):
    worn = build(SCRIPT + stale)
    assert schema(worn) == schema(path)
    assert attempt(worn, NAMES)["passed"]
    assert complaint in attempt(worn, "SELECT * FROM old")["scores"][0]["feedback"]
    assert attempt(worn, f"{NAMES} WHERE nm_last = 'AMY'")["scores"][0]["feedback"] == HINT


@pytest.mark.parametrize(
    ("module", "values", "where"),
    [
        *[(f"fts{n}(a, b, c)", "7, 'red kite', 'x'", "t MATCH 'kite'") for n in (3, 4, 5)],
        ("fts5(a, b, c)", "7, 'red kite', 'x'", "t MATCH 'ki*' ORDER BY bm25(t)"),
        ("rtree(a, b, c)", "7, 1, 3", "b < 2 AND c > 2"),
    ],
)
def test_a_virtual_table_is_read_but_not_written(build, module, values, where):
    path = build(
        f"CREATE VIRTUAL TABLE t USING {module}; INSERT INTO t VALUES ({values});"
        "CREATE TABLE t_notes (x); VACUUM;"
    )
    before = path.read_bytes()
    assert returns(path, f"SELECT a FROM t WHERE {where}", "(7)")
    assert [line.split("(")[0] for line in schema(path).splitlines()] == ["t", "t_notes"]
    assert schema(path).count(",") == 2
    for write in ("DELETE FROM t", f"WITH x AS (SELECT 1) INSERT INTO t VALUES ({values})"):
        assert "read-only" in feedback(path, write)
    assert path.read_bytes() == before


def test_the_table_that_a_search_table_indexes_is_shown(build):
    script = "CREATE TABLE t_content (a); CREATE VIRTUAL TABLE t USING fts5(a, content=t_content);"
    assert schema(build(script)) == "t(a)\nt_content(a)"


def test_a_dump_with_a_search_table_runs(tmp_path):
    with closing(sqlite3.connect(":memory:")) as source:
        source.executescript("CREATE VIRTUAL TABLE t USING fts5(a); INSERT INTO t VALUES ('kite')")
        source.executescript(
            "PRAGMA writable_schema = ON; DELETE FROM sqlite_master WHERE name = 't'"
        )
        (path := tmp_path / "dump.sql").write_text(
            "".join(source.iterdump()) + declared("t", "fts5(a)")
        )
    assert schema(path) == "t(a)"
    assert returns(path, "SELECT a FROM t('kite')", "('kite')")


def test_functions_that_give_tables_run(path):
    assert returns(path, "SELECT name FROM pragma_table_info('person')", "('id'), ('nm_last')")
    assert returns(path, """SELECT atom FROM json_tree('{"a": [4]}') WHERE atom""", "(4)")


@pytest.mark.parametrize(
    "script",
    [
        f"{SCRIPT} VACUUM; ANALYZE; REINDEX; PRAGMA optimize;",
        f"PRAGMA journal_mode = WAL; PRAGMA page_size = 1024; {SCRIPT} VACUUM main;",
        f"PRAGMA foreign_keys=OFF; BEGIN TRANSACTION; {SCRIPT} ANALYZE sqlite_master; COMMIT;",
        f"BEGIN; {SCRIPT}",
        f"ATTACH ':memory:' AS staging; CREATE TABLE staging.t (x); {SCRIPT}",
        f"PRAGMA hard_heap_limit = 1; {SCRIPT}",
    ],
)
def test_a_script_may_use_maintenance_statements(tmp_path, script):
    (path := tmp_path / "dump.sql").write_text(script, encoding="utf-8")
    assert returns(path, NAMES, "('Öz'), ('Amy')")
    assert list(tmp_path.iterdir()) == [path]


def test_the_schema_has_generated_columns_and_quotes_the_names_that_need_it(build):
    path = build(
        """CREATE TABLE "Order" ("group" INT, [a "b"] TEXT, größe REAL, "2nd", "key",
            twice INT GENERATED ALWAYS AS (größe * 2) STORED, half AS (größe / 2) VIRTUAL);
        CREATE TABLE line ("select" REFERENCES "Order");"""
    )
    assert schema(path).splitlines() == [
        '"Order"("group" int, "a ""b""" text, größe real, "2nd", "key", twice int, half)',
        'line("select" references "Order")',
    ]


def test_a_generated_column_with_a_missing_function_is_left_out_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "x")) as connection:
        connection.create_function("slug", 1, str.lower, deterministic=True)
        connection.execute("CREATE TABLE page (title, address AS (slug(title)))")
    assert schema(tmp_path / "x") == "page(title)"


@pytest.mark.parametrize("reference", [None, NAMES, 'SELECT "nm_last" FROM person WHERE "x" > 0'])
@pytest.mark.parametrize(
    "query",
    [
        'SELECT "age" FROM person',
        'SELECT max("age") FROM person',
        f'{NAMES} WHERE "age" IS NOT NULL',
        f'{NAMES} WHERE id < "age"',
        f'{NAMES} WHERE id != "age"',
        f'{NAMES} ORDER BY"age"',
        f'{NAMES} GROUP BY id, "age"',
        f'WITH x AS (SELECT "age" FROM person) {NAMES}, x',
        f'SELECT nm_last FROM (SELECT *, 1 AS "age" FROM person) UNION {NAMES} WHERE "age"',
    ],
)
def test_an_invented_column_in_double_quotes_fails(path, query, reference):
    (score,) = attempt(path, query, reference)["scores"]
    assert (score["passed"], score["feedback"][:19]) == (False, "no such column: age")


@pytest.mark.parametrize(
    ("query", "reference"),
    [
        ('SELECT "NM_LAST" AS "a `b" FROM "person" ORDER BY "a `b", "rowid" -- "c"', None),
        ("""SELECT '"age"', "s"."amount" FROM "the sales" "s" /* "age" */""", None),
        (f'{NAMES} WHERE nm_last IN ("Amy", "Öz")', None),
        (f"{NAMES} WHERE id = 2", f'{NAMES} WHERE nm_last LIKE "A%"'),
        (f'{NAMES} WHERE nm_last LIKE "A%"', f'{NAMES} WHERE nm_last LIKE "A%"'),
        (f'{NAMES} WHERE nm_last LIKE "a%"', f"{NAMES} WHERE nm_last LIKE 'A%'"),
    ],
)
def test_real_names_and_known_texts_may_be_in_double_quotes(path, query, reference):
    assert attempt(path, query, reference)["passed"]


BOATS = """CREATE TABLE boat (name TEXT, crew INT, port TEXT COLLATE NOCASE);
INSERT INTO boat VALUES ('a', 2, 'hull'), ('b', 2, 'HULL'), ('c', 5, 'Bude'), ('d', 5, 'Looe'),
    ('e', NULL, 'Looe'), ('f', NULL, 'Bude');"""


@pytest.mark.parametrize(
    ("reference", "right", "wrong"),
    [
        ("ORDER BY crew", "febadc efabcd", "abcdef efacbd efabc"),
        ("ORDER BY crew DESC NULLS FIRST; -- order", "fedcba", "dcbafe"),
        ("ORDER BY crew DESC, port", "cdbafe cdabfe", "dcabfe cdabef"),
        ("ORDER BY port", "fcbaed cfabde", "abcfde"),
        ("ORDER BY port COLLATE BINARY", "fcbeda", "fcabed"),
        ("ORDER BY 1 DESC", "fedcba", "efdcba"),
        ("ORDER BY coalesce(crew, 2) /* LIMIT 1 */", "fbeadc", "fbedac"),
        ("ORDER BY crew DESC LIMIT 1", "c d", "a cd"),
        ("ORDER BY crew DESC LIMIT 3", "dcb cda", "cab dc dce"),
        ("ORDER BY crew LIMIT 2 OFFSET (0 + 1)", "ea fb", "ef ab af"),
        ("ORDER BY crew LIMIT 3, 9", "adc bcd", "abc cd"),
        ("ORDER BY count(*) OVER (PARTITION BY crew > 0), port", "fecbad", "efcbad"),
        ("WINDOW w AS (ORDER BY crew)", "fedcba", "abc"),
        ("WHERE name IN (SELECT name FROM boat ORDER BY crew LIMIT 4)", "bafe", "abcd"),
        ("AS [order by]", "fedcba", "abc"),
    ],
)
def test_tied_rows_may_come_in_any_order(tmp_path, reference, right, wrong):
    (path := tmp_path / "boats.sql").write_text(BOATS)

    def passes(names):
        query = "VALUES " + ", ".join(f"('{name}')" for name in names)
        return attempt(path, query, f"SELECT name FROM boat {reference}")["passed"]

    assert list(filter(passes, f"{right} {wrong}".split())) == right.split()


@pytest.mark.parametrize(
    "reference",
    [
        "SELECT port, count(*) AS n FROM boat GROUP BY port ORDER BY n",
        "SELECT 'Bude', 2 UNION SELECT 'Looe', 2 UNION SELECT 'hull', 2 ORDER BY 2",
        "WITH x AS (SELECT DISTINCT port, 2 AS [limit] FROM boat) SELECT * FROM x ORDER BY [limit]",
    ],
)
def test_ties_are_found_in_groups_unions_and_aliases(tmp_path, reference):
    (path := tmp_path / "boats.sql").write_text(BOATS)
    assert attempt(path, "VALUES ('Looe', 2), ('Bude', 2), ('hull', 2)", reference)["passed"]


def test_a_tie_at_the_top_of_a_table_too_long_to_return_is_found(path):
    numbers = "WITH n(x) AS (SELECT 0 UNION ALL SELECT x + 1 FROM n LIMIT 110000)"
    reference = f"{numbers} SELECT x FROM n ORDER BY x / 2 LIMIT 1"
    assert [attempt(path, f"SELECT {x}", reference)["passed"] for x in (1, 2)] == [True, False]


@pytest.mark.slow
def test_the_valid_orders_are_those_of_some_stable_sort(tmp_path):
    (path := tmp_path / "shop.sql").write_text(SCRIPT, encoding="utf-8")
    draw = random.Random(0)
    answers = [list(x) for n in (1, 2, 3) for x in itertools.permutations([(0,), (1,), (2,)], n)]
    for _ in range(60):
        table = [(draw.randrange(3), draw.randrange(3)) for _ in range(5)]
        offset, limit = draw.randrange(4), draw.randrange(1, 6)
        reference = (
            f"WITH t(k, v) AS (VALUES {str(table)[1:-1]}) "
            f"SELECT v FROM t ORDER BY k LIMIT {limit} OFFSET {offset}"
        )
        sorts = (sorted(x, key=lambda row: row[0]) for x in itertools.permutations(table))
        valid = [list(dict.fromkeys((v,) for _, v in x[offset:][:limit])) for x in sorts]
        for rows in answers:
            query = "VALUES " + ", ".join(f"({value})" for (value,) in rows)
            assert attempt(path, query, reference)["passed"] is (rows in valid), reference


def test_any_name_or_text_is_read_as_sqlite_reads_it(path):
    database, draw = Database(path), random.Random(0)
    pieces = [*"'\"`[]();, \né", "--", "/*", "*/", " order by ", "limit"]
    odd = ["".join(draw.choices(pieces, k=draw.randint(1, 5))) for _ in range(150)]
    for text in [*odd, *sorted(syntax.KEYWORDS)]:
        name, value = syntax.as_name(text), syntax.quoted(text, "'")
        query = f"SELECT {name} FROM (SELECT {value} AS {name})"
        assert (database.rows(query), syntax.texts(query, "'")) == ([(text,)], [text])
        assert (database.unknown_names(query), syntax.ordering(query)) == ([], None)
        assert database.unknown_names(f"SELECT {syntax.quoted(text)}") == [text]
