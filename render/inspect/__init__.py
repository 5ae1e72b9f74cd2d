"""What preview, diff and check read out of manifests. It looks at nothing but the objects."""
