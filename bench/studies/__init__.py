"""Experiments behind the docs. Run one as python -m bench.studies.<name>."""
