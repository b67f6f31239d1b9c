"""What is done to a table before it is solved or scored."""
