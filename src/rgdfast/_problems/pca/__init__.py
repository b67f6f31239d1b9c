"""A table's principal axes, and its singular triplets."""
