"""Where input comes from: files, Git revisions, kustomizations, keys and the clock."""
