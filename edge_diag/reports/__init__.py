"""Self-contained HTML reports: `page` has the text blocks and `charts` the drawings."""
