#!/bin/sh
# Signs this pod's certificate with the cluster's CA. Written by tls-render.
set -euf
: "${ROLE:?}" "${POD_IPS:?the downward API gave no pod IP}"
ca=/home/ray/workspace/ca out=/home/ray/workspace/tls work=/home/ray/workspace/tls/work

names="localhost ${DNS_NAMES:-}"
add_service() { names="$names $1.$2 $1 $1.${2%%.*} $1.${2%%.*}.svc"; }
if [ -n "${NAME_IS_RANDOM:-}" ]; then
  : "${FQ_RAY_IP:?KubeRay did not name the head Service}"
  add_service "${FQ_RAY_IP%%.*}" "${FQ_RAY_IP#*.}"
  [ -z "${CLUSTER_NAME:-}" ] || add_service "${CLUSTER_NAME%-*}-head-svc" "${FQ_RAY_IP#*.}"
elif [ "$ROLE" = head ]; then
  : "${DNS_NAMES:?the head has no Service name}"
fi
san=IP:127.0.0.1,IP:::1
for ip in $(echo "$POD_IPS" | tr , ' '); do san="$san,IP:$ip"; done
for name in $names; do san="$san,DNS:$name"; done

rm -rf "$work" && mkdir "$work" && cd "$work" && : >index
cat >config <<EOF
[req]
distinguished_name = policy
[policy]
commonName = supplied
[leaf]
basicConstraints = critical,CA:FALSE
keyUsage = critical,digitalSignature
extendedKeyUsage = serverAuth,clientAuth
subjectKeyIdentifier = hash
authorityKeyIdentifier = keyid
subjectAltName = $san
[ca]
database = index
rand_serial = yes
EOF
openssl req -config config -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
  -subj "/CN=ray-$ROLE" -keyout server.key -out request
# Valid from yesterday, for clock skew, and for longer than a pod lives: Ray never reloads.
yesterday=$(date -u -d "@$(($(date +%s) - 86400))" +%y%m%d%H%M%SZ)
openssl ca -config config -name ca -batch -notext -md sha256 -policy policy \
  -extensions leaf -startdate "$yesterday" -days 3650 -cert "$ca/ca.crt" -keyfile "$ca/ca.key" \
  -outdir . -in request -out server.crt
cp "$ca/ca.crt" ca.crt
# Ray may run as another user. Only this pod can mount the volume.
chmod 644 server.key server.crt ca.crt
mv -f server.key server.crt ca.crt "$out" && cd / && rm -rf "$work"
