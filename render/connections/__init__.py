"""Who serves what and who calls whom, read from nothing but the manifests."""
