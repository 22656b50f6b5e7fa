"""Coverage-guided fuzzing of devspec's own parsers: `make fuzz`."""
