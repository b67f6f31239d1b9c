"""Genotypes, in PLINK's files."""
