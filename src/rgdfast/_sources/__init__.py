"""Storage, and where the work runs."""
