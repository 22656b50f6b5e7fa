"""A module for each kind of command."""
