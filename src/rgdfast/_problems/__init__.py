"""What is solved, and by which routes."""
