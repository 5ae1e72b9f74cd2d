"""YAML in and out, resource identity and pod edits. The only user of ruamel."""
