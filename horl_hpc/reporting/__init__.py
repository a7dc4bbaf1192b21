"""Tables of results, and their forms as Markdown, CSV, LaTeX and HTML."""
