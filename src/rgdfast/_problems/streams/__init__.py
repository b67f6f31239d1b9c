"""Summaries of the rows seen so far. Each is immutable: taking in a batch gives a new one."""
