"""The terminal, Argo CD and kustomize. All files, processes, environment and clocks are here."""
