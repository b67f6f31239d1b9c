"""Files: one reader for each format, and the writers."""
