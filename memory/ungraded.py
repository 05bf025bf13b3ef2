"""Keep whose a run was, and if ungraded what it was shown, for feedback that comes later."""

import copy

from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.trace import Trace
from langgraph_reflexion.memory.chroma.transaction import Transaction
from langgraph_reflexion.memory.records import UNGRADED_IN_EACH, UngradedRun, ungraded_key


def joined_to_its_run(records: Transaction, trace: Trace) -> Trace:
    for run_id in filter(None, (trace.get("request_id"), trace["run_id"])):
        if known := records[ungraded_key(run_id)].runs.get(digest(run_id)):
            return _completed({**copy.deepcopy(trace), "run_id": run_id}, known)
    key, id = ungraded_key(trace["run_id"]), digest(trace["run_id"])
    runs = records[key].runs
    run: UngradedRun = {"user": trace["user"], "lessons": [], "holdout": None}
    for first in trace["attempts"][:1] if trace["passed"] is None else ():
        run["lessons"], run["holdout"] = [x["id"] for x in first["lessons"]], first.get("holdout")
    if any(run.values()) or trace["run_id"] == trace.get("request_id"):
        records.update(key, runs=dict([*runs.items(), (id, run)][-UNGRADED_IN_EACH:]))
    return trace


def _completed(trace: Trace, run: UngradedRun) -> Trace:
    trace["user"] = trace["user"] or run["user"]
    for first in trace["attempts"][:1]:
        first["lessons"] = first["lessons"] or [
            {"id": id, "kind": "", "status": "", "text": ""} for id in run["lessons"]
        ]
        if run["holdout"]:
            first["holdout"] = run["holdout"]
    return trace
