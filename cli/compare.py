"""`reflexion compare`: run the arms, and print their figures and which to use."""

from argparse import Namespace
from contextlib import ExitStack
from itertools import count
from typing import Any

from langgraph_reflexion.cli.objects import require
from langgraph_reflexion.cli.run import require_a_run
from langgraph_reflexion.cli.setup import Setup
from langgraph_reflexion.cli.tasks.files import TaskFile
from langgraph_reflexion.cli.terminal import Terminal, print_json
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.result import Result
from langgraph_reflexion.experiments import Comparison, compare
from langgraph_reflexion.experiments.arms import ARMS, DEFAULT_ARMS, chosen_arms
from langgraph_reflexion.experiments.comparison import refuse_side_effects, with_frozen
from langgraph_reflexion.experiments.journal import Journal
from langgraph_reflexion.experiments.wording import arms_table, differences_table, ending


def main(options: Namespace, file: TaskFile) -> int:
    setup = Setup(options, file)
    arms = chosen_arms(",".join(options.arms) if options.arms else DEFAULT_ARMS, options.reveal)
    advice = {ARMS[arm].advice for arm in arms}
    if options.fail_on_harm and not (None in advice and advice & {"learns", "frozen"}):
        raise InputError("To tell whether memory harms, run an arm with it and an arm without.")
    if not options.allow_irreversible:
        refuse_side_effects(setup.actor, setup.loop_options["limits"], arms)
    if options.dry_run:
        setup.print_tasks()
        return 0
    tasks: list[Any] = setup.checked_tasks()
    total, done = len(tasks) * len(arms), count(1)
    progress = Terminal(stderr=True)

    def show(arm: str, result: Result) -> None:
        outcome = ": ".join(filter(None, [ending(result), result["error"]]))
        progress.line(f"[{next(done)}/{total}] {result['task_id']} {arm}: {outcome}")

    with ExitStack() as stack:
        memory = None
        if "frozen" in advice:
            require(location := options.memory or ".reflexion")
            memory = stack.enter_context(setup.store(location))
        settings = with_frozen(setup.settings, arms, memory)
        with Journal(options.out, tasks, settings) as journal:  # refuse it before a model loads
            setup.print_fields(resumes_first_release=journal.from_first_release)
        if not memory and "learns" in advice:
            location = options.memory or (options.out and f"{options.out}.memory")
            memory = stack.enter_context(setup.store(location))
        elif not memory and "nearest" in advice:  # for its embeddings
            memory = stack.enter_context(setup.store(None))
        found = compare(
            setup.actor,
            setup.evaluators,
            tasks,
            recipe=setup.recipe,
            arms=arms,
            reveal=options.reveal,
            allow_irreversible=options.allow_irreversible,
            concurrency=options.concurrency,
            out=options.out,
            memory=memory,
            settings=setup.settings,
            on_result=show,
            **setup.loop_options,
        )
    require_a_run([result for results in found.results.values() for result in results])
    if options.json:
        print_json(found.summary)
    else:
        _print_figures(found)
    if report := options.report:
        report.parent.mkdir(parents=True, exist_ok=True)
        report.write_text(found.html(), encoding="utf-8")
    shipped = arms[-1]  # the earlier ones are its baselines
    rate = found.summary["arms"][shipped]["pass_rate"]["value"]
    if too_few := rate < (options.fail_under or 0):
        progress.line(f"{shipped} passed {rate:.0%}, and --fail-under is {options.fail_under:g}.")
    return int(too_few or (options.fail_on_harm and found.harms))


def _print_figures(found: Comparison) -> None:
    terminal = Terminal()
    for table in (arms_table(found.summary), differences_table(found.summary)):
        if len(table) > 1:
            terminal.table(table)
            terminal.line()
    terminal.line("In brackets: 95% intervals.", "dim")
    terminal.line(found.verdict)
    terminal.line()
    terminal.line(found.recommendation["headline"], "bold")
    for reason in found.recommendation["reasons"]:
        terminal.line(reason)
    for where, options in found.recommendation["how"].items():
        terminal.field(where, options, "dim")
