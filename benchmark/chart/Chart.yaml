apiVersion: v2
name: baseline
description: Mints as many keys as tls-render does for the same apps, and renders nothing else.
version: 1.0.0
