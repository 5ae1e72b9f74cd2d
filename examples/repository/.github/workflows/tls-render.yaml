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

      # Set these two variables to your copy of tls-render, and to the commit that Argo CD runs.
      # Or drop this step, and below write `uses: OWNER/REPOSITORY@COMMIT`.
      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.TLS_RENDER_REPOSITORY }}
          ref: ${{ vars.TLS_RENDER_COMMIT }}
          path: .tls-render # hidden, so that its examples are not taken for your apps
          persist-credentials: false

      - uses: ./.tls-render
        id: tls-render

      # Remove this step if the repository has no code scanning.
      - uses: github/codeql-action/upload-sarif@v4
        if: ${{ !cancelled() }}
        with:
          sarif_file: ${{ steps.tls-render.outputs.sarif }}
