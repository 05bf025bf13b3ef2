"""Results as text and as HTML, for the terminal, notebooks and reports."""
