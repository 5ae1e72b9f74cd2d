"""The shape of everything that tls-render emits. Installed as `render.templates`."""
