"""Estimators and functions: they check arguments, and publish a fit."""
