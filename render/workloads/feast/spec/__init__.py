"""What a FeatureStore says. Nothing here decides or edits."""
