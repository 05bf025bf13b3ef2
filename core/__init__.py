"""What every other folder may use. It imports none of them."""

import logging

from langgraph_reflexion.core.moved import keep_importable

keep_importable()
logging.getLogger("langgraph_reflexion").addHandler(logging.NullHandler())
