"""What text columns really hold, so that a filter is written with a value that exists."""
