"""Turn a record of formats 1 to 3 into the lines of a `Snapshot`.

Those formats kept JSON records under names such as `lesson/ID` and `house`. Counts stood in
`tallies`, by the store that had counted them, and lists of lessons in `links`.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from string import ascii_lowercase
from typing import Any

from langgraph_reflexion.core.attempts import TOOL
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.result import REVIEW
from langgraph_reflexion.memory.evidence import Counted
from langgraph_reflexion.memory.lesson import PEOPLE_FOR_A_REMARK, REPORT, USE_COUNTS, Trial
from langgraph_reflexion.memory.privacy.masks import Mask
from langgraph_reflexion.memory.proof.outcomes import draws_of
from langgraph_reflexion.memory.storage.records import evidence_in
from langgraph_reflexion.memory.storage.schema import CONTROL, DRAWS, GROUP, Draws, Run
from langgraph_reflexion.memory.storage.snapshot import Line
from langgraph_reflexion.memory.storage.tables import adapter_of

Record = dict[str, Any]

INVALID = (ValueError, TypeError, LookupError, AttributeError)  # what a record can make it raise

_TRIAL = ("tallies", "trial", "proof", "before_round", "harmful", "graded")
_DERIVED = ("uses", "helped", "baseline_uses", "baseline_passed", "evidence", "seal")
_DAY = ("runs", "graded", "passed", "advice_tokens", "model_calls", "learning_tokens")
_DOUBLED = 3 * 10**9  # no time of those formats is so late, and every doubled one is later
_CELL = re.compile(rf"(\d+) (0\.\d+) ({'|'.join(Counted._fields)})( undone| ungraded)?")
_PLACEHOLDERS = [
    f"<{kind}{letter}>"
    for kind in ("name", "email", "id", "number", "text")
    for letter in ("", *(f"_{x}" for x in ascii_lowercase))
]
_CALL = re.compile(r"You called ([^\s(]+)\((.*?)(?:\) and got (.+)|\)|… and got (.+)|…)")


def converted(name: str, record: Record, records: Mapping[str, Record]) -> Iterator[Line]:
    """The lines for one of a namespace's `records`. One that is not valid raises `INVALID`."""
    kind, _, key = name.partition("/")
    links: dict[str, float] = record.get("links", {})
    match kind:
        case "lesson":
            yield from _lesson(record, records.get(f"events/{key}", {}))
            if f"counts/{key}" not in records:  # where exports of format 3 have it
                yield from _track_record(key, record)
        case "counts":
            yield from _track_record(key, record)
        case "events":
            for at, what, by in record.get("events", ()):
                yield {"row": "events", "lesson": key, "at": at, "what": what, "by": by}
        case "task":
            for id, rank in links.items():
                yield {"row": "tasks", "lesson": id, "task": key, "at": _ranked(rank)["needed_at"]}
        case "house" | "tools":
            shadowed = records.get("house", {}).get("links", {}) if kind == "tools" else ()
            for id in links.keys() - shadowed:
                yield {"row": "record", "lesson": id, **_ranked(links[id])}
        case "casebook":
            yield from ({"row": "record", "lesson": id, "cased_at": links[id]} for id in links)
        case "check" | "mistake":
            fields = {name: x for name, x in record.items() if name != "tallies"}
            yield {"row": "mistakes", "digest": key, **fields, **_total(record)}
        case "ungraded":
            runs = [{"run": id, **x} for id, x in record.get("runs", {}).items()]
            yield from ({"row": "runs", **run} for run in runs)
            yield from _unknown_draws([adapter_of(Run).validate_python(x) for x in runs], name)
        case "day":
            yield from _day(record)
        case "seen":
            yield from (_mark("learned", mark, at) for mark, at in links.items())
        case "run" | "rejected" | "forgotten" | "erasure":
            yield _mark("learned" if kind == "run" else kind, key, record.get("at", 0))
        case "remarks" | "findings":
            pass  # these lists are now queries
        case _:
            yield from _settings(kind, record, records)


def _lesson(record: Record, history: Record) -> Iterator[Line]:
    line = {name: x for name, x in record.items() if name not in (*_TRIAL, *_DERIVED)}
    if fix := line.pop("fix", None):
        line["edit"] = fix.partition(" -> ")[::2]
    if line.get("steps"):
        line["calls"] = _calls(line["steps"])
    if str(line.get("check")).startswith(TOOL):
        line["tool"] = line["check"].removeprefix(TOOL)
    is_first = line.get("author") == "person" or (
        line.get("check") == REVIEW and line.get("copies")
    )
    if line.get("exported_as") == digest(line.get("text")):  # no person has edited it since
        del line["exported_as"]
    _give_an_audience(line, history)
    yield {"row": "lesson", **line, "priority": int(bool(is_first))}
    if not any(what.startswith(("added", "learned")) for _, what, _ in history.get("events", ())):
        first = {"at": line["created_at"], "what": "learned" if line.get("run_id") else "added"}
        yield {"row": "events", "lesson": line["id"], **first}


def _give_an_audience(line: Line, history: Record) -> None:
    """Give a lesson the audience that it would get today, and mask what others must not see."""
    events = [what for _, what, _ in history.get("events", ())]
    is_approved = any(what.startswith("approved") for what in events)
    is_remark = line.get("check") == REVIEW or line.get("author") == "person"
    is_common = is_remark and line.get("copies", 0) + 1 >= PEOPLE_FOR_A_REMARK
    is_report = line.get("check") == REPORT and line.get("status") != "proven"
    is_edited = "exported_as" in line or any(what.startswith("edited") for what in events)
    if line.get("tool") and not is_edited:  # format 2 went on with one run's calls
        line["text"] = line["text"].partition(" So {")[0]
    if line.get("calls"):
        line["stand_ins"] = sorted(x for x in _PLACEHOLDERS if x in line["steps"])
    if line.get("run_id") and (line.get("user") or is_report) and not (is_approved or is_common):
        line["audience"] = "its user"
    elif line.get("run_id") and not is_edited:
        mask, task = Mask(), line.get("task")
        line["text"] = mask(line["text"])
        if line.get("kind") == "example" and task and mask(task) != task:
            line |= {"task": mask(task), "filed_under": task}


def _calls(steps: str) -> list[Record]:
    """A procedure's calls were kept only in words. Arguments that were cut short are lost."""
    calls: list[Record] = []
    for found in filter(None, map(_CALL.fullmatch, steps.split("\n"))):
        calls.append({"tool": found[1], "arguments": {}, "result": found[3] or found[4] or ""})
        with suppress(ValueError, TypeError):
            calls[-1]["arguments"] = dict(json.loads(found[2]))
    return calls


def _track_record(id: str, record: Record) -> Iterator[Line]:
    total = _total(record)
    yield {
        "row": "record",
        "lesson": id,
        **{x: total[x] for x in USE_COUNTS},
        "trial": _trial(record),
    }
    yield from _draws(id, record)


def _trial(record: Record) -> Record:
    trial = Trial(number=record.get("trial", 0), graded=record.get("graded", False))
    cells = _cells(record.get("before_round", {}))
    earlier = (Draws(subject="", **fields) for fields in cells)
    return {
        **asdict(trial),
        **{name: record[name] for name in ("proof", "harmful") if name in record},
        "before_round": evidence_in(earlier, trial),
    }


def _draws(subject: str, record: Record, day: str = "") -> Iterator[Line]:
    for source, counts in record.get("tallies", {}).items():
        for fields in _cells(counts):
            yield {"row": "draws", "subject": subject, "day": day, "source": source, **fields}


def _unknown_draws(runs: list[Run], source: str) -> Iterator[Line]:
    """A run that nobody reported had counted as failed, and an ungraded one had not counted."""
    sums = defaultdict[tuple[Any, ...], Counter[str]](Counter)
    for run in (x for x in runs if x.outcome in ("open", "answered")):
        undone = draws_of(replace(run, outcome="failed"), -1) if run.outcome == "open" else ()
        for row in (*draws_of(run), *undone):
            sums[DRAWS.key_of(row)].update({x: getattr(row, x) for x in Counted._fields})
    for key, counts in sums.items():
        yield {"row": "draws", **dict(zip(DRAWS.key, key, strict=True)), **counts, "source": source}


def _cells(counts: Mapping[str, int]) -> Iterator[Record]:
    """A count of draws was named `TRIAL CHANCE OUTCOME`, and then `undone` or `ungraded`."""
    rows = defaultdict[tuple[int, float, bool], Counter[str]](Counter)
    for name, count in counts.items():
        if cell := _CELL.fullmatch(name):
            row = rows[int(cell[1]), float(cell[2]), cell[4] == " ungraded"]
            row.update({cell[3]: -count if cell[4] == " undone" else count, "revision": count})
    for (trial, chance, by_tool), row in rows.items():
        yield {"trial": trial, "chance": chance, "by_tool": by_tool, **row}


def _day(record: Record) -> Iterator[Line]:
    day = record.get("date", "")
    for source, counts in record.get("tallies", {}).items():
        net = {name: counts.get(name, 0) - counts.get(f"{name} undone", 0) for name in _DAY}
        yield {"row": "days", "day": day, "source": source, "revision": sum(counts.values()), **net}
    yield from _draws(CONTROL, record, day)


def _settings(kind: str, record: Record, records: Mapping[str, Record]) -> Iterator[Line]:
    name, value, total = kind, record, _total(record)
    match kind:
        case "settings":
            name, value = "approval", {"required": record.get("approval")}
        case "examples":
            value = {"trial": _trial(record), "withdrawn_at": record.get("withdrawn_at", 0)}
            value |= {"prompts": total["prompts"], "tokens": total["tokens"]}
            yield from _draws(GROUP, record)
        case "curve":
            advised = _total(records.get("growth", {}))["graded_with_advice"]
            value = {**record, "has_advised": advised > 0}
        case "growth":
            value = {"rows": total["records"]}
        case "retries":
            value = {"strategies": record.get("ways", {})}
        case "selection":
            name = "selectors"
        case "suspects":
            value = {"failures": {x: int(n) for x, n in record.get("links", {}).items()}}
        case "votes":
            pass
        case _:
            raise ValueError(f'"row" is {kind!r}, which names no kind of row')
    yield {"row": "settings", "name": name, "value": value}


def _ranked(rank: float) -> Record:
    """A link held the time of its last use: doubled to rank first, or zero to rank last."""
    if rank > _DOUBLED:
        return {"priority": 1, "needed_at": rank / 2}
    return {"priority": 0 if rank else -1, "needed_at": rank}


def _mark(kind: str, mark: str, at: float) -> Line:
    return {"row": "marks", "kind": kind, "mark": mark, "at": at}


def _total(record: Record) -> Counter[str]:
    return sum(map(Counter, record.get("tallies", {}).values()), Counter[str]())
