#!/bin/sh
# Joins the certificates of the PEM files in its arguments. Written by tls-render.
set -e
for file; do
  grep -q "BEGIN CERTIFICATE" "$file" || { echo "tls-render: $file holds no certificate" >&2 && exit 1; }
  sed -n "/BEGIN CERTIFICATE/,/END CERTIFICATE/p" "$file"
  echo
done >/joined/ca-bundle.crt
ln -f /joined/ca-bundle.crt /joined/tls-ca-bundle.pem # the name that OpenShift's images read
