"""The analysis behind `build`, `preview`, `check` and `diff`."""
