"""`reflexion run`: put each task through the loop, and show it as it runs."""

import threading
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langgraph_reflexion.cli.live import LiveView, ask_for_review, summary
from langgraph_reflexion.cli.objects import require
from langgraph_reflexion.cli.setup import Setup
from langgraph_reflexion.cli.tasks.files import TaskFile
from langgraph_reflexion.cli.terminal import Terminal, print_json
from langgraph_reflexion.core.errors import InputError, ModelError
from langgraph_reflexion.core.result import Result
from langgraph_reflexion.experiments.batch import (
    Task,
    context_for,
    new_thread,
    play_earlier_turns,
    require_references,
    reveal_reference,
    work_through,
)
from langgraph_reflexion.experiments.journal import Journal
from langgraph_reflexion.memory import LessonStore

Event = dict[str, Any]


def main(options: Namespace, file: TaskFile) -> int:
    setup = Setup(options, file)
    if options.dry_run:
        setup.print_tasks()
        return 0
    if options.review and options.concurrency > 1:
        raise InputError("--review asks about one task at a time. Leave out --concurrency.")
    tasks = setup.checked_tasks()
    remembers = not options.no_memory and not options.one_prompt  # writing rules takes calls
    if options.reveal:
        require_references(tasks)
        if not remembers:
            raise InputError("--reveal needs memory. Leave out --no-memory and --one-prompt.")
    if options.frozen:
        require(options.memory)
        if options.reveal or not remembers:
            raise InputError("--frozen only recalls. Leave out --reveal and --no-memory.")
    with ExitStack() as stack:
        journal = stack.enter_context(Journal(options.out, tasks, setup.settings))
        setup.print_fields(resumes_first_release=journal.from_first_release)
        memory = stack.enter_context(setup.store(options.memory)) if remembers else None
        memory = memory.frozen() if memory and options.frozen else memory
        runner = _Runner(setup, options, memory, journal, len(tasks))
        results = work_through(list(enumerate(tasks, 1)), runner.run, options.concurrency)
    runner.terminal.line()
    runner.terminal.line(summary(results), "bold")
    require_a_run(results)
    passed = sum(result["passed"] for result in results) / len(results)
    return int(passed < (options.fail_under or 0))


def require_a_run(results: Sequence[Result]) -> None:
    """Fail the command if no task got an answer, since the set-up is then at fault."""
    if not any(result["attempts"] for result in results):
        raise ModelError(f"No task could be run. {results[0]['error']}")


class _Runner:
    """Runs one task at a call: shows it, stores its result, and asks for any review."""

    def __init__(
        self,
        setup: Setup,
        options: Namespace,
        memory: LessonStore | None,
        journal: Journal,
        total: int,
    ) -> None:
        self.setup, self.options, self.memory = setup, options, memory
        self.journal, self.total = journal, total
        review = {"review": "always", "checkpointer": InMemorySaver()} if options.review else {}
        self.graph = setup.build(memory=memory, **review)
        self.terminal = Terminal(stderr=options.json)  # with --json, standard output is for results
        self._showing = threading.Lock()

    def run(self, numbered: tuple[int, Task]) -> Result:
        number, task = numbered
        result = self.journal.finished(task)
        heading = f"[{number}/{self.total}]" + (" (done earlier)" if result else "")
        events: Iterable[Event] = [] if result else self._events(task)
        if self.options.concurrency > 1:  # a task shows whole, so that tasks do not interleave
            events = list(events)
        with self._showing:
            view = LiveView(self.terminal, heading, task.text)
            for event in events:
                view.show(event)
                result = event.get("result", result)
            assert result
            if self.options.json:
                print_json(result)
        return result

    def _events(self, task: Task) -> Iterator[Event]:
        try:
            yield from self._stream(task)
        except Exception as error:  # one task's error does not end the batch
            failed = task.failed(error, self.options.namespace)
            self.journal.add(failed)
            yield {"type": "finished", "result": failed}

    def _stream(self, task: Task) -> Iterator[Event]:
        config, earlier = new_thread(), play_earlier_turns(task, self.setup.build, self.memory)
        input: Any = earlier.input
        context = context_for(task, reveal=self.options.reveal)
        while input:
            for event in self.graph.stream(input, config, context=context, stream_mode="custom"):
                if event.get("type") == "finished":
                    event = {**event, "result": earlier.charged(event["result"])}
                    if self.options.reveal and self.memory:
                        reveal_reference(self.memory, task, event["result"])
                        event["correction"] = task.correction(event["result"])
                    self.journal.add(event["result"])
                yield event
            paused = self.graph.get_state(config).interrupts if self.options.review else ()
            input = paused and Command(resume=ask_for_review(self.terminal, paused[0].value))
