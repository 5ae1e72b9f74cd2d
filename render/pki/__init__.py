"""Seeds, validity, certificates, PEM and sealing. The only user of cryptography."""
