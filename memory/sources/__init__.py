"""Where lessons come from. Each file holds one `Source`."""

from langgraph_reflexion.memory.learning import Source
from langgraph_reflexion.memory.sources.examples import keep_example
from langgraph_reflexion.memory.sources.people import keep_feedback
from langgraph_reflexion.memory.sources.reflections import keep_reflections
from langgraph_reflexion.memory.sources.rules import write_rules

# Rules come first, since a reflection is not kept where they say it already.
SOURCES: tuple[Source, ...] = (write_rules, keep_reflections, keep_feedback, keep_example)
