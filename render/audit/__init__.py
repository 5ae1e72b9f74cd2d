"""What `preview` and `diff` must hide."""
