"""Everything that knows Chroma's rows and collections."""
