"""`reflexion lessons`."""

import getpass
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from langgraph_reflexion.cli.backtest import show_backtest
from langgraph_reflexion.cli.objects import exists, open_store, require
from langgraph_reflexion.cli.terminal import Terminal, print_json
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.files import check_writable
from langgraph_reflexion.core.text import headline
from langgraph_reflexion.experiments import wording
from langgraph_reflexion.experiments.findings import findings
from langgraph_reflexion.experiments.pages import lessons_page
from langgraph_reflexion.memory import Event, Lesson, LessonStore
from langgraph_reflexion.memory.recall.lessons import crowded_out
from langgraph_reflexion.memory.recall.situation import search_lessons
from langgraph_reflexion.models.names import load_embeddings

SHORT_ID = 8
_SHOWN = """id text kind status refusal dispute reach audience effect record origin author user task
    steps tool guard proposed_guard check failure fix copies run_id created_at expires"""

REACH = 20  # characters on each side of zero


def main(options: Namespace) -> int:
    output, looks = Output(options.json), options.action in ("list", "search", "conflicts")
    creates = options.action in ("add", "load") or getattr(options, "setting", None)
    if not looks and not creates:
        require(options.memory)
    if options.action == "reembed":
        embeddings = load_embeddings(options.embeddings)
        count = LessonStore.reembed(options.memory, embeddings, ledger=options.ledger)
        output.count("reembedded", count)
        return 0
    # Looking must not leave a new folder behind.
    location = None if looks and not exists(options.memory) else options.memory
    with open_store(location, options) as store:
        match options.action:
            case "list":
                output.table(_listed(store, options), store)
            case "report":
                report(store, options.html, options.since, as_json=options.json)
            case "examples":
                output.examples(store.examples())
            case "search":
                output.table(_search(store, options), store)
            case "show":
                output.whole(_find(store, options.id))
            case "history":
                output.history(store.history(_find(store, options.id).id))
            case "add":
                given = {
                    x: getattr(options, x) for x in ("task", "tool", "guard", "trial", "expires")
                }
                output.whole(store.add(options.text, by=_by(options), **given))
            case "backtest":
                show_backtest(store, _find(store, options.id), options)
            case "edit":
                how = {"trial": options.trial, "by": _by(options)}
                output.whole(store.edit(_find(store, options.id).id, options.text, **how))
            case "approval":
                store.approval = options.setting and options.setting == "on"
                output.approval(store)
            case "move":
                output.count("moved", store.move_to_ledger())
            case "approve":
                output.decided("approved", _decide(store.approve, store, options))
            case "reject":
                output.decided("rejected", _decide(store.reject, store, options))
            case "retire":
                retired = store.retire(mentioning=options.mentioning, by=_by(options))
                output.retired(retired, store)
            case "conflicts":
                output.conflicts(store.conflicts())
            case "forget":
                output.count("deleted", store.forget(user=options.user))
            case "clear":
                output.count("deleted", _clear(store, confirmed=options.yes))
            case "delete":
                store.delete(_find(store, options.id).id)
                output.count("deleted", 1)
            case "export":
                output.count("exported", store.export(options.file))
            case "load":
                loaded = store.load(options.file, replace=options.replace, by=_by(options))
                output.count("loaded", loaded, loaded.skipped)
    return 0


def _pending(store: LessonStore) -> list[Lesson]:
    return store.search(status="pending", limit=None)


def _listed(store: LessonStore, options: Namespace) -> list[Lesson]:
    if options.private:
        return store.search(
            status="pending" if options.pending else None, audience="its user", limit=None
        )
    return _pending(store) if options.pending else store.lessons()


def _by(options: Namespace) -> str | None:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser() if options.by is None else str(options.by)
    return None


def _decide(decide: Callable[..., Lesson], store: LessonStore, options: Namespace) -> list[bool]:
    """Apply a decision to the chosen lessons, and return whether it changed each."""
    if bool(options.ids) == options.all:
        raise InputError(f"Give the ids to {options.action}, or --all for all that are pending.")
    chosen = _pending(store) if options.all else [_find(store, id) for id in options.ids]
    return [
        decide(x.id, by=_by(options), version=x.version).version != x.version
        for x in dict.fromkeys(chosen)
    ]


def _clear(store: LessonStore, *, confirmed: bool) -> int:
    held = len(store.search(limit=None))
    if not confirmed:
        raise InputError(f"This deletes {held} lessons in {store.namespace!r}. Add --yes.")
    store.clear()
    return held


def _search(store: LessonStore, options: Namespace) -> list[Lesson]:
    status, kind = options.status, options.kind
    containing = store.search(options.text, status=status, kind=kind, limit=None)
    recalled = []
    if options.text.strip():
        fitting = search_lessons((records := store.records()), options.text, store.min_similarity)
        recalled = [*records.measured(fitting), *store.recall(options.text)]
    recalled = [x for x in recalled if status in (None, x.status) and kind in (None, x.kind)]
    return list({lesson.id: lesson for lesson in [*containing, *recalled]}.values())


def _find(store: LessonStore, id: str) -> Lesson:
    """The lesson with this id, or with the only id that starts so."""
    matches = [x for x in store.search(limit=None) if id and x.id.startswith(id)]
    if len(matches) > 1:
        raise InputError(f"{len(matches)} lessons have an id that starts with {id!r}. Give more.")
    return matches[0] if matches else store.get(id)


class Output:
    def __init__(self, as_json: bool) -> None:
        self.as_json, self.terminal = as_json, Terminal()

    def count(self, verb: str, lessons: int, skipped: Sequence[str] = ()) -> None:
        if self.as_json:
            print_json({verb: lessons, "skipped": skipped} if skipped else {verb: lessons})
            return
        self.terminal.line(f"{verb.capitalize()} {lessons} lesson{'s' * (lessons != 1)}.")
        if skipped:
            ids = ", ".join(id[:SHORT_ID] for id in skipped)
            self.terminal.line(f"Skipped, as rejected or changed here: {ids}. See --replace.")

    def decided(self, verb: str, changed: Sequence[bool]) -> None:
        self.count(verb, sum(changed))
        if not all(changed) and not self.as_json:
            state = "in use" if verb == "approved" else verb
            self.terminal.line(f"Unchanged, as already {state}: {changed.count(False)}.")

    def retired(self, lessons: Sequence[Lesson], store: LessonStore) -> None:
        if lessons and not self.as_json:
            self.table(lessons, store)
        self.count("retired", len(lessons))

    def conflicts(self, pairs: Sequence[tuple[Lesson, Lesson]]) -> None:
        for pair in pairs:
            if self.as_json:
                print_json({"older": pair[0].as_dict(), "newer": pair[1].as_dict()})
                continue
            for age, lesson in zip(("older", "newer"), pair, strict=True):
                said = f"{lesson.id[:SHORT_ID]}  {headline(lesson.statement, 200)}"
                self.terminal.field(age, said, indent=0)
            self.terminal.line()
        if not self.as_json:
            self.terminal.line("Reject the wrong one of each." if pairs else "No conflicts found.")

    def table(self, lessons: Sequence[Lesson], store: LessonStore) -> None:
        if self.as_json:
            for lesson in lessons:
                self.whole(lesson)
        elif lessons:
            left_out = crowded_out(store.records(), store.budget)
            rows = [
                [
                    x.id[:SHORT_ID],
                    x.status,
                    "left out: no room"
                    if x.id in left_out
                    else x.reach
                    + " of its user" * (x.audience != "everyone" and x.reach != "nothing"),
                    f"{x.helped}/{x.uses}",
                    headline(f"{x.task} → {x.text}" if x.kind == "example" else x.text, 160),
                ]
                for x in lessons
            ]
            self.terminal.table([["Id", "Status", "Reach", "Helped", "Lesson"], *rows], wrap_from=4)
        else:
            self.terminal.line(f"No lessons found in the namespace {store.namespace!r}.")
            if others := [name for name in store.namespaces() if name != store.namespace]:
                self.terminal.line(f"Other namespaces: {', '.join(map(repr, others))}")

    def examples(self, examples: Sequence[Lesson]) -> None:
        if self.as_json:
            for example in examples:
                self.whole(example)
        elif examples:
            rows = [
                [
                    x.id[:SHORT_ID],
                    x.status,
                    x.audience,
                    headline(x.task or "", 100),
                    headline(x.text, 160),
                ]
                for x in examples
            ]
            self.terminal.table([["Id", "Status", "For", "Task", "Answer"], *rows], wrap_from=3)
        else:
            self.terminal.line("No examples found.")

    def history(self, events: Sequence[Event]) -> None:
        if self.as_json:
            for event in events:
                print_json(event._asdict())
        else:
            rows = [
                [at[:19].replace("T", " "), by or "", f"{what}. It said: {old}" if old else what]
                for at, what, by, old in events
            ]
            self.terminal.table([["When (UTC)", "By", "What"], *rows], wrap_from=1)

    def approval(self, store: LessonStore) -> None:
        if self.as_json:
            print_json({"approval": store.approval})
        else:
            fate = "wait for approval" if store.approval else "are used without approval"
            self.terminal.line(f"New lessons in {store.namespace!r} {fate}.")

    def whole(self, lesson: Lesson) -> None:
        measured = lesson.effect and lesson.effect._asdict()
        fields = {**lesson.as_dict(), "reach": lesson.reach, "effect": measured}
        fields |= {"origin": lesson.origin, "how_to_share": lesson.how_to_share}
        if self.as_json:
            print_json(fields)
            return
        fields |= {
            "audience": ". ".join(filter(None, [lesson.audience, lesson.how_to_share])),
            "record": wording.record(fields),
            "effect": measured and wording.effect(measured),
        }
        for name in _SHOWN.split():
            if fields[name]:
                self.terminal.field(name, str(fields[name]), "bold", indent=0)


def report(store: LessonStore, page: Path | None, since: datetime | None, *, as_json: bool) -> None:
    """Print each lesson's measured effect, and write it to `page` as HTML."""
    found = findings(store, since)
    if page:
        check_writable(page, "--html")
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(lessons_page(found), encoding="utf-8")
    if as_json:
        print_json(found)
        return
    terminal = Terminal()
    for tone, line in wording.opening(found):
        terminal.line(line, "bold red" if tone == "fail" else "bold")
    for name, heading, rows in wording.grouped(found):
        terminal.line()
        terminal.line(heading, "bold underline")
        for row in rows:
            terminal.line()
            for one in row if name == "conflicts" else [row]:
                terminal.field(one["id"][:8], headline(one["text"], 300), "bold", indent=0)
            if name != "conflicts":
                _show_evidence(terminal, row)
    terminal.line()
    if lines := wording.overall(found["summary"]):
        terminal.line("All runs", "bold underline")
        terminal.line("\n".join(["", *lines, ""]))
    if stretches := wording.stretches(found, 8):
        rows = [
            [f"to {end:,}", f"{share:.0%}", "#" * round(share * 20)] for end, share in stretches
        ]
        terminal.table([["First attempts", "Passed", ""], *rows])
        terminal.line()
    for line in wording.retries(found):
        terminal.line(line)
    terminal.line(f"{wording.METHOD} {found['caveat']}", "dim")


def _show_evidence(terminal: Terminal, row: Mapping[str, Any]) -> None:
    terminal.field("verdict", row["verdict"])
    if effect := row["effect"]:
        terminal.field("effect", f"{_drawn(**effect)}  {wording.effect(effect)}")
    if row["shown"] or row["withheld"]:
        terminal.field("counts", wording.counts(row))
    terminal.field("cost", wording.cost(row))
    terminal.field("origin", row["origin"])


def _drawn(gain: float, low: float, high: float) -> str:
    """Draw a gain and its interval on an axis from -100 to +100 points."""
    at, start, end = (round(x * REACH) for x in (gain, low, high))
    marks = {**dict.fromkeys(range(start, end + 1), "="), 0: "|", at: "o"}
    return "".join(marks.get(place, ".") for place in range(-REACH, REACH + 1))
