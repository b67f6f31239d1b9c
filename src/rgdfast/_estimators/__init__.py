"""Parameters in, attributes out."""
