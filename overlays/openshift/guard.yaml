# Without --enable-exec, kustomize skips tls-render in silence and builds with no TLS.
# This needs an object that only tls-render makes, so that such a build fails.
apiVersion: builtin
kind: ReplacementTransformer
metadata:
  name: needs-enable-exec
replacements:
  - source: {kind: RanWithEnableExec}
    targets:
      - select: {kind: RanWithEnableExec}
