"""Where memory is kept: a SQL ledger that is the truth, and an index of its vectors in Chroma."""

import logging

# For what an operator must hear. The rest of memory is silent until logging is set up.
notices = logging.getLogger("langgraph_reflexion.store")
