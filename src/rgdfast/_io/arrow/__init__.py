"""Parquet, Arrow's own files, and frames that are read through Arrow."""
