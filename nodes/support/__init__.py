"""What the nodes share: running, metering, asking a model, reading text."""
