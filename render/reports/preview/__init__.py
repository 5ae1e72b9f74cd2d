"""The result of `preview`, and its formats."""
