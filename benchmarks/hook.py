"""`reflexion hook`, against a cold `reflexion lessons list` on the same store."""

import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import count
from pathlib import Path

from timing import medians, report

from langgraph_reflexion.memory import LessonStore

LESSONS, TURNS, ROUNDS, TARGET = 200, 50, 7, 0.3
PROGRAM = Path(sys.executable).with_name("reflexion")


def write_transcript(path, turns):
    """A session in Claude Code's layout. Each turn has one call with a result of 2 kB."""
    messages = []
    for n in range(turns):
        use = {"type": "tool_use", "id": f"c{n}", "name": "Bash", "input": {"command": f"cat {n}"}}
        result = {"type": "tool_result", "tool_use_id": f"c{n}", "content": "x = 1\n" * 340}
        messages += [("user", f"Look at file {n}."), ("assistant", [use]), ("user", [result])]
        messages += [("assistant", [{"type": "text", "text": "It sets x."}])]
    with path.open("w") as file:
        for n, (role, content) in enumerate(messages):
            line = {"type": role, "sessionId": "one", "uuid": str(n + 1)}
            line |= {"parentUuid": str(n) if n else None}
            print(json.dumps(line | {"message": {"role": role, "content": content}}), file=file)


def hook(project, name, **fields):
    event = {"hook_event_name": name, "session_id": "one", "cwd": str(project), **fields}
    event["transcript_path"] = str(project / "transcript.jsonl")
    done = subprocess.run(
        [PROGRAM, "hook"], input=json.dumps(event), capture_output=True, text=True, check=True
    )
    assert not done.stderr, done.stderr
    return done.stdout


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        project, numbers = Path(folder), count()
        write_transcript(project / "transcript.jsonl", TURNS)
        with LessonStore(project / ".reflexion") as store:
            for n in range(LESSONS):
                store.add(f"Run check {n} first.", task=f"Change module {n}.")
            store.add("Never force.", tool="Bash", guard='!args.command.contains("--force")')
            store.add("Look first.", tool="Edit", guard="has(results.Bash)")

        def prompt():
            return hook(project, "UserPromptSubmit", prompt=f"Change module {next(numbers)}.")

        call = partial(hook, project, "PreToolUse", tool_input={"command": "git push --force"})
        listing = [PROGRAM, "lessons", "list", "--memory", project / ".reflexion"]
        began = time.perf_counter()
        assert prompt()
        first = (time.perf_counter() - began) * 1000
        assert call(tool_name="Bash") and not call(tool_name="Edit")
        times = medians(
            {
                "A prompt": prompt,
                "A call with no guard": partial(call, tool_name="Read"),
                "A guard on args": partial(call, tool_name="Bash"),
                "A guard on results": partial(call, tool_name="Edit"),
                "The end of a turn": partial(hook, project, "Stop"),
                "list": partial(subprocess.check_output, listing),
            },
            ROUNDS,
        )
        hook(project, "SessionEnd")
        base = times.pop("list")
        for what, took in times.items():
            report(what, took, base, TARGET)
        report("A prompt with no worker running, once", first, base)
