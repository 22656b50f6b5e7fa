"""What is wrong with a graph, in words. It reads the outcome of a dry run, and changes nothing."""
