"""A recall over HTTP against one in process, and a reviewer's pages on a large store."""

import tempfile
from pathlib import Path

import httpx
from bulk import load_lessons
from middleware import MORE, tasks
from servers import ServeCommand
from timing import medians, report

from langgraph_reflexion.memory import Learner, LessonStore

with tempfile.TemporaryDirectory() as folder, LessonStore(Path(folder, ".reflexion")) as store:
    for number in range(10):
        store.add(f"Rule {number}.")
    for number in range(500):
        store.add(f"Lesson {number}.", task=next(tasks))
    late = "When order {} is late, give its tracking link before you apologise."
    pending = ({"text": late.format(n), "task": next(tasks)} for n in range(10_000))
    load_lessons(store.scoped("large"), ({**lesson, "status": "pending"} for lesson in pending))
    with (
        ServeCommand(Path(folder)) as served,
        httpx.Client(base_url=f"{served.url}/v1", timeout=120) as client,
    ):
        client.headers["Authorization"] = f"Bearer {served.reviewer_token}"
        for title, more in (("A short request", ""), ("A longer one", MORE)):

            def task(more=more):
                return next(tasks) + more.format(next(tasks)[-5:-1])

            rivals = {
                "own": lambda: Learner(store).recall(task()).openai_messages,
                "http": lambda: client.post("/recall", json={"task": task()}).raise_for_status(),
            }
            times = medians(rivals, 200)
            report(f"{title}, over HTTP against in process", times["http"], times["own"], 1.3)

        pages = (
            "lessons?",
            "lessons?group=pending&",
            "lessons?text=order+77&",
            "conflicts?",
            "session?",
        )
        rivals = {
            x: lambda x=x: client.get(f"/{x}namespace=large").raise_for_status() for x in pages
        }
        rivals["all"] = store.scoped("large").lessons
        times = medians(rivals, 5)
        for page in pages:
            report(f"{page} at 10,000 lessons, against store.lessons()", times[page], times["all"])
