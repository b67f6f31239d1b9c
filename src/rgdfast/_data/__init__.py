"""Storage, and views of it. Nothing here computes, counts or starts a thread."""
