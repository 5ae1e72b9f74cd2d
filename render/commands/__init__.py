"""A module for each command, with a `run`. Each is imported only when its command is called."""
