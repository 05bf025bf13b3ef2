"""Read a log: `layouts` finds its records, `messages` their chats, and `ratings` the verdicts."""
