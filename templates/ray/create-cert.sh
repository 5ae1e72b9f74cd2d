#!/bin/sh
# Signs this pod's certificate with the cluster's CA. Written by tls-render.
# No variable is written in braces, which Flux would take for its own.
set -ef
need() { [ -n "$(printenv "$1")" ] || { echo "$1 is empty: $2" >&2 && exit 1; }; }
need ROLE "it must be head or worker"
need POD_IPS "the downward API gave no pod IP"
[ -n "$WORKSPACE" ] || WORKSPACE=/home/ray/workspace
ca=$WORKSPACE/ca out=$WORKSPACE/tls work=$WORKSPACE/tls/work

names="localhost $DNS_NAMES"
add_service() { names="$names $1 $1.$namespace $1.$namespace.svc $1.$domain"; }
if [ -n "$NAME_IS_RANDOM" ]; then
  need FQ_RAY_IP "KubeRay did not name the head Service"
elif [ "$ROLE" = head ]; then
  need DNS_NAMES "the head has no Service name"
fi
# Workers dial this name, which depends on KubeRay's version and on its cluster domain.
if [ "$ROLE" = head ] && [ -n "$FQ_RAY_IP" ]; then
  namespace=$(echo "$FQ_RAY_IP" | cut -d. -f2) domain=$(echo "$FQ_RAY_IP" | cut -d. -f2-)
  add_service "$(echo "$FQ_RAY_IP" | cut -d. -f1)"
  # The Service of the cluster's owner. Up to 1.3, KubeRay puts -raycluster before the suffix.
  owner=$(echo "$CLUSTER_NAME" | sed -E 's/(-raycluster)?-[^-]*$//')
  [ -z "$owner" ] || add_service "$owner-head-svc"
fi
san=IP:127.0.0.1,IP:::1
for ip in $(echo "$POD_IPS" | tr , ' '); do san="$san,IP:$ip"; done
for name in $names; do
  case $san, in *",DNS:$name,"*) ;; *) san="$san,DNS:$name" ;; esac
done

key="ec -pkeyopt ec_paramgen_curve:P-256"
[ "$KEY_ALGORITHM" != RSA ] || key=rsa:2048
# A renewal can give the CA's key another identifier, and verifiers refuse a mismatch. So the leaf
# names none, nor does the copy of the CA that the pod trusts. OpenSSL 3 adds them unless told not to.
signer_id="authorityKeyIdentifier = keyid" own_id=
if [ -n "$CA_ID_CHANGES" ]; then
  case $(openssl version) in
  "OpenSSL 1."* | LibreSSL*) signer_id= ;;
  *) signer_id="authorityKeyIdentifier = none" own_id="subjectKeyIdentifier = none" ;;
  esac
fi

rm -rf "$work" && mkdir "$work" && cd "$work" && : >index
leaf="basicConstraints = critical,CA:FALSE
keyUsage = critical,digitalSignature
extendedKeyUsage = serverAuth,clientAuth
subjectKeyIdentifier = hash
subjectAltName = $san"
cat >config <<EOF
[req]
distinguished_name = policy
[policy]
commonName = supplied
[server]
$leaf
$signer_id
[https]
$leaf
authorityKeyIdentifier = keyid
[anchor]
basicConstraints = critical,CA:TRUE
keyUsage = critical,digitalSignature,keyCertSign,cRLSign
$own_id
$signer_id
[ca]
database = index
rand_serial = yes
unique_subject = no
EOF
# shellcheck disable=SC2086 # the key's options are several words
openssl req -config config -new -newkey $key -nodes -subj "/CN=ray-$ROLE" -keyout server.key -out request
# Valid from yesterday, for clock skew, and for longer than a pod lives: Ray never reloads.
yesterday=$(date -u -d "@$(($(date +%s) - 86400))" +%y%m%d%H%M%SZ)
sign() {
  openssl ca -config config -name ca -batch -notext -md sha256 -policy policy \
    -extensions "$1" -startdate "$yesterday" -days 3650 -cert "$ca/ca.crt" -keyfile "$ca/ca.key" \
    -outdir . -in request -out "$1.crt"
}
sign server
if [ -n "$CA_ID_CHANGES" ]; then
  # Python 3.13 refuses a leaf that names no identifier, so the HTTPS proxy gets one that does.
  sign https
  chmod 644 https.crt
  mv -f https.crt "$out"
  openssl x509 -in "$ca/ca.crt" -signkey "$ca/ca.key" -sha256 -preserve_dates -clrext \
    -extfile config -extensions anchor -out ca.crt
else
  cp "$ca/ca.crt" ca.crt
fi
# Ray may run as another user. Only this pod can mount the volume.
chmod 644 server.key server.crt ca.crt
mv -f server.key server.crt ca.crt "$out" && cd / && rm -rf "$work"
