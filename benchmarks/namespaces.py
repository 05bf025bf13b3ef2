"""Many namespaces in one folder, under a low limit on open files."""

import resource
import sys
import tempfile
from pathlib import Path
from random import Random

from timing import medians, report, verdict

from langgraph_reflexion.memory import LessonStore, StoreError

NAMESPACES, OPEN_FILES, MEGABYTES = 2000, 256, 600
TASKS = ["Where is my parcel?", "How do I get a refund?", "I have lost my password."]
resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
draw = Random(0)


def filled(folder, users):
    store = LessonStore(folder)
    for user in range(users):
        for task in TASKS:
            store.scoped(f"user {user}").add(f"For user {user}", task=task)
    return store


def recalls(store, user):
    try:
        found = store.scoped(f"user {user}").recall("Where has my parcel got to?")
    except StoreError:
        return False
    return [(x.text, x.task) for x in found] == [(f"For user {user}", TASKS[0])]


with tempfile.TemporaryDirectory() as root:
    filled(Path(root, "many"), NAMESPACES).close()
    with LessonStore(Path(root, "many")) as many, filled(Path(root, "few"), 10) as few:
        failed = sum(not recalls(many, x) for x in draw.sample(range(NAMESPACES), NAMESPACES))
        rivals = {
            "many": lambda: recalls(many, draw.randrange(NAMESPACES)),
            "few": lambda: recalls(few, draw.randrange(10)),
        }
        times = medians(rivals, rounds=200)

unit = 1e6 if sys.platform == "darwin" else 1e6 / 1024
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit
print(
    f"Recalls that failed, of {NAMESPACES:,} at {OPEN_FILES} files: {failed}, {verdict(not failed)}"
)
print(f"Peak memory: {peak:.0f} MB, target {MEGABYTES}: {verdict(peak < MEGABYTES)}")
report(f"Recall among {NAMESPACES:,} namespaces, against 10", times["many"], times["few"])
