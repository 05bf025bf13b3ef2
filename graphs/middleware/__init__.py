"""Memory for a `create_agent`, with no retries. It needs `langchain`."""
