"""What a FeatureStore gets, decided from its spec and the settings."""
