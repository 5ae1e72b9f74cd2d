"""Adapters for what starts us: the command line, Argo CD, kustomize and Helm."""
