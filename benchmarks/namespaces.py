"""Many namespaces in one folder, under a low limit on open files."""

import resource
import sys
import tempfile
from itertools import product
from random import Random

from timing import verdict

from langgraph_reflexion.memory import LessonStore, StoreError

NAMESPACES, OPEN_FILES, MEGABYTES = 2000, 256, 600
TASKS = ["Where is my parcel?", "How do I get a refund?"]
resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))


def recalls(store, user):
    try:
        found = store.scoped(f"user {user}").recall("Where has my parcel got to?")
    except StoreError:
        return False
    return [(x.text, x.task) for x in found] == [(f"For user {user}", TASKS[0])]


with tempfile.TemporaryDirectory() as folder:
    with LessonStore(folder) as store:
        for user, task in product(range(NAMESPACES), TASKS):
            store.scoped(f"user {user}").add(f"For user {user}", task=task)
    with LessonStore(folder) as store:
        users = Random(0).sample(range(NAMESPACES), NAMESPACES)
        failed = sum(not recalls(store, user) for user in users)

unit = 1e6 if sys.platform == "darwin" else 1e6 / 1024
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit
print(
    f"Recalls that failed, of {NAMESPACES:,} at {OPEN_FILES} files: {failed}, {verdict(not failed)}"
)
print(f"Peak memory: {peak:.0f} MB, target {MEGABYTES}: {verdict(peak < MEGABYTES)}")
