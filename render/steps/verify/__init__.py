"""The trials of an app's calls, and the Jobs that make them, for `verify` and `spec.verify`."""
