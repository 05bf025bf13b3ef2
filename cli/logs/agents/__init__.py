"""Coding agents' transcripts, each turned into the messages that the one reader takes."""
