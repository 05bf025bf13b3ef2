"""What every other folder may use. It imports none of them."""

from langgraph_reflexion.core.moved import keep_importable

keep_importable()
