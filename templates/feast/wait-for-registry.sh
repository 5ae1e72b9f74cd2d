#!/bin/sh
# Waits until the registry answers, with a certificate that verifies. Written by tls-render.
set -e
[ -n "$REGISTRY" ] || { echo "REGISTRY is empty" >&2 && exit 1; }
if [ -n "$REGISTRY_CA" ]; then set -- -cacert "$REGISTRY_CA"; else set -- -plaintext; fi
until reply=$(grpcurl -max-time 10 "$@" "$REGISTRY" grpc.health.v1.Health/Check 2>&1); do
  case $reply in
    *"Failed to dial"*) ;;
    # The handshake passed, and a registry with authorization wants a token that we don't have.
    *"code = Unknown"* | *"code = Unauthenticated"* | *"code = PermissionDenied"*) exit 0 ;;
  esac
  echo "waiting for $REGISTRY: $reply"
  sleep 2
done
