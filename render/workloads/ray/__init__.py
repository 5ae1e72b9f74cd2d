"""KubeRay resources: mutual TLS, the dashboard, NetworkPolicies, tokens and clients."""
