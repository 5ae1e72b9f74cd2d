"""Feast's part in the analysis, read from the manifests as they stand."""
