"""What to change in a file, and writing the result."""
