"""Measures how often the agent's rows are those of a reference query."""
