"""What follows a failed attempt: the retry strategies, and the rewrite after a side effect."""
