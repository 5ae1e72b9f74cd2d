- id: tls-render-check
  name: tls-render check
  description: Render every app, and fail if a sync would cut off a caller or open a port with no login.
  entry: tls-render check --recursive
  language: python
  # A change to any file can break another app, and so can a deletion, which pre-commit does not list.
  pass_filenames: false
  always_run: true
  stages: [pre-commit, pre-merge-commit, manual]
  minimum_pre_commit_version: 3.2.0
