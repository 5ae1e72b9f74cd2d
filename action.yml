name: tls-render
description: Say on a pull request what its sync will do, and fail if it has a fault. Needs no seed.

inputs:
  comment:
    description: Whether to comment on the pull request. The job's summary has the same text.
    default: "true"

outputs:
  sarif:
    description: The file with the findings, for code scanning. It is there after a fault too.
    value: ${{ runner.temp }}/tls-render.sarif

runs:
  using: composite
  steps:
    - name: Install
      id: install
      shell: bash
      run: |
        sh "$GITHUB_ACTION_PATH/scripts/install" "$RUNNER_TEMP/tls-render"

    - name: Diff
      if: github.event_name == 'pull_request'
      shell: bash
      # The merge's first parent is the base branch. On the pull request's own branch, HEAD^ would
      # hide all but the last commit.
      # diff exits with 1 for a change, and with 2 for an app that the comment says is broken.
      run: |
        if [ "$(git rev-parse HEAD)" != "$GITHUB_SHA" ] || ! git rev-parse -q --verify HEAD^ >/dev/null; then
          echo "::error::Check out the pull request's merge and its parents: give actions/checkout fetch-depth: 2, and no ref."
          exit 1
        fi
        "$RUNNER_TEMP/tls-render/bin/tls-render" diff --recursive HEAD^ HEAD -o markdown \
          >"$RUNNER_TEMP/comment.md" || test -s "$RUNNER_TEMP/comment.md"
        cat "$RUNNER_TEMP/comment.md" >>"$GITHUB_STEP_SUMMARY"

    - name: Comment
      # A fork's token can't write. Its author sees the job's summary.
      if: inputs.comment == 'true' && github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name == github.repository
      shell: bash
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
      if: ${{ !cancelled() && steps.install.outcome == 'success' }}
      shell: bash
      # On a fault it runs again, for the log.
      run: |
        check() { "$RUNNER_TEMP/tls-render/bin/tls-render" check --recursive "$@"; }
        check -o sarif >"$RUNNER_TEMP/tls-render.sarif" || { check; exit 1; }
