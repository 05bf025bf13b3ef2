"""What LangGraph server loads: the graphs, their configuration, and token authentication."""
