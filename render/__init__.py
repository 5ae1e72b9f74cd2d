"""Render Feast and Ray specs into Kubernetes YAML with TLS wired. Start at `pipeline`."""
