"""What a prompt gets: which lessons and examples, how many, and where."""
