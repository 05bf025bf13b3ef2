"""The index in Chroma. Nothing else imports Chroma."""
