"""Have the templates write a plan, or write it into a FeatureStore that is kept."""
