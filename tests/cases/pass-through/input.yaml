apiVersion: example.com/v1
kind: Widget
metadata:
  name: scalars
spec:
  mode: 0644
  boolean: yes
  quoted: "on"
  date: 2024-01-01
  time: 12:30:45
  digits: "08"
  float: 1e3
  empty:
  unicode: blåbær
  lines: |
    one
    two
  anchor: &shared {a: 1}
  merged: {<<: *shared, b: 2}
---
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: ml}}
