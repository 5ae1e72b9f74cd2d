"""The result of `diff`, and its formats."""
