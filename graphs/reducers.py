"""For a parent graph that runs the loop several times at once."""

from typing import Any

Results = list[dict[str, Any]]


def merge_results(known: Results | None, new: Results | dict[str, Any] | None) -> Results:
    """Collect results, one for each run: `reflexion: Annotated[list, merge_results]`."""
    added = [new] if isinstance(new, dict) else new or []
    return list({result["run_id"]: result for result in [*(known or []), *added]}.values())
