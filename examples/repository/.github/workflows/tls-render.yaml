# Audits every app, and says on the pull request what its sync will do. It needs no seed.
name: tls-render
on: pull_request

permissions:
  contents: read
  pull-requests: write
  security-events: write

concurrency:
  group: tls-render-${{ github.ref }}
  cancel-in-progress: true

jobs:
  review:
    runs-on: ubuntu-latest # has kustomize, Helm and gh
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2 # HEAD is the merge, and its first parent the base branch
          persist-credentials: false

      - name: Install
        env:
          # Set this variable to the wheel or Git URL of the version that Argo CD runs.
          PACKAGE: ${{ vars.TLS_RENDER_PACKAGE }}
        run: pipx install "$PACKAGE"

      - name: Diff
        # It exits with 1 for a change, and with 2 for an app that the comment says is broken.
        run: |
          tls-render diff --recursive HEAD^ HEAD -o markdown >"$RUNNER_TEMP/comment.md" ||
            test -s "$RUNNER_TEMP/comment.md"
          cat "$RUNNER_TEMP/comment.md" >>"$GITHUB_STEP_SUMMARY"

      - name: Comment
        # A fork's token can't write. Its author sees the job's summary.
        if: github.event.pull_request.head.repo.full_name == github.repository
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --edit-last --create-if-none --body-file "$RUNNER_TEMP/comment.md"

      - name: Check
        if: ${{ !cancelled() }}
        # On a fault it runs again, for the log.
        run: |
          tls-render check --recursive -o sarif >"$RUNNER_TEMP/tls-render.sarif" ||
            tls-render check --recursive

      # Remove this step if the repository has no code scanning.
      - uses: github/codeql-action/upload-sarif@v4
        if: ${{ !cancelled() }}
        with:
          sarif_file: ${{ runner.temp }}/tls-render.sarif
