"""Where lessons come from. Each file holds the `Source` of one kind."""

from langgraph_reflexion.memory.learning.context import Source
from langgraph_reflexion.memory.learning.sources.episodes import reflect_on_failures
from langgraph_reflexion.memory.learning.sources.examples import keep_example
from langgraph_reflexion.memory.learning.sources.feedback import keep_feedback, keep_report
from langgraph_reflexion.memory.learning.sources.follow_ups import keep_standing_corrections
from langgraph_reflexion.memory.learning.sources.guards import try_guards
from langgraph_reflexion.memory.learning.sources.reflections import keep_reflections
from langgraph_reflexion.memory.learning.sources.rules import (
    rules_from_corrections,
    rules_from_fixes,
    write_rules,
)
from langgraph_reflexion.memory.learning.sources.staleness import retire_what_fails
from langgraph_reflexion.memory.learning.sources.tools import rules_from_tool_errors

__all__ = ["SOURCES"]

# Rules come first, since a reflection is not kept where they say it already.
SOURCES: tuple[Source, ...] = (
    write_rules,
    rules_from_fixes,
    rules_from_tool_errors,
    rules_from_corrections,
    keep_feedback,
    keep_report,
    keep_reflections,
    keep_example,
    retire_what_fails,
    reflect_on_failures,
    try_guards,
    keep_standing_corrections,
)
