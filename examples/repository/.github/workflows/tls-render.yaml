# Audits every app, and says on the pull request what its sync will do. It needs no seed.
name: tls-render
on: pull_request

permissions:
  actions: read # for upload-sarif, in a private repository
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
          MARK: <!-- tls-render -->
        # All workflows comment as one user, so this one knows its own comment by the first line.
        run: |
          { echo "$MARK"; cat "$RUNNER_TEMP/comment.md"; } >"$RUNNER_TEMP/body.md"
          issues="repos/$GITHUB_REPOSITORY/issues"
          ours='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARK))) | .id'
          ids=$(gh api --paginate "$issues/$NUMBER/comments" --jq "$ours")
          if [ -n "$ids" ]; then
            gh api --silent -X PATCH "$issues/comments/${ids##*$'\n'}" -F body=@"$RUNNER_TEMP/body.md"
          else
            gh api --silent -X POST "$issues/$NUMBER/comments" -F body=@"$RUNNER_TEMP/body.md"
          fi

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
