"""The kinds that run pods or serve TLS. Each is a `Workload`, listed in `registry`."""
