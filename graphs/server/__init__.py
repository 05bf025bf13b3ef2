"""What LangGraph server loads: the graphs, their configuration, and an example of authentication."""
