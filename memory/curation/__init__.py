"""What people do with lessons: decide on them, find conflicts, export and load them."""
