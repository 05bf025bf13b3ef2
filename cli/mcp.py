"""`reflexion mcp`: the MCP tools, over standard input and output."""

from argparse import Namespace

from langgraph_reflexion.cli.exporting import exporting
from langgraph_reflexion.cli.stores import served_learner
from langgraph_reflexion.service.tools import create_server
from langgraph_reflexion.service.transport import readable_stdin


def main(options: Namespace) -> int:
    with exporting(), served_learner(options) as learner:
        learner.memory.warm_up()
        with readable_stdin():
            create_server(lambda _: learner).run("stdio")
    return 0
