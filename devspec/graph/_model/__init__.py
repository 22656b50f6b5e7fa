"""What a file holds: its nodes, who calls whom, and its device names with their uses."""
