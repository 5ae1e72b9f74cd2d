"""FeatureStore resources: as plain workloads, or kept for the operator; and their clients."""
