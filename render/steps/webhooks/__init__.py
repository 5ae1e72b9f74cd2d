"""Certificates for any Service, and the caBundle with which the API server calls it."""
