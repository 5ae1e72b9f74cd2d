"""Runs rendered manifests against real programs, with no container engine."""
