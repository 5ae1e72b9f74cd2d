"""Trusted CA bundles and proxy settings for pods."""
