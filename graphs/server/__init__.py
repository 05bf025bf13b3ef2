"""What LangGraph server loads: the graphs, their lesson store, and token authentication."""
