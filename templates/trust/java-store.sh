#!/bin/sh
# Writes the certificates of the PEM file $1 to the PKCS#12 trust store $2. Written by tls-render.
set -e
# Not every awk can print any byte. So it gives each certificate in base64, between the DER that
# goes before and after it, as escapes for printf.
awk '
  function der(tag, content, more,   size, digits) {
    size = length(content) / 4 + more
    if (size < 128) return tag sprintf("\\%03o", size) content
    for (; size; size = int(size / 256)) digits = sprintf("\\%03o", size % 256) digits
    return tag sprintf("\\%03o", 128 + length(digits) / 4) digits content
  }
  function typed(kind, content, more) {
    return der(SEQUENCE, kind der("\\240", der("\\004", content, more), more), more)
  }
  BEGIN {
    SEQUENCE = "\\060"; SET = "\\061"; PKCS = "\\052\\206\\110\\206\\367\\015\\001"
    DATA = "\\006\\011" PKCS "\\007\\001"
    CERT_BAG = "\\006\\013" PKCS "\\014\\012\\001\\003"
    X509 = "\\006\\012" PKCS "\\011\\026\\001"
    TRUSTED_FOR = "\\006\\014\\140\\206\\110\\001\\206\\371\\146\\255\\312\\173\\001\\001"
    ANY_USAGE = "\\006\\004\\125\\035\\045\\000"
    TRUSTED = der(SET, der(SEQUENCE, TRUSTED_FOR der(SET, ANY_USAGE, 0), 0), 0)
  }
  { sub(/\r/, "") }
  /-BEGIN CERTIFICATE-/ { body = ""; next }
  /-END CERTIFICATE-/ {
    size = length(body) / 4 * 3 - (body ~ /=$/) - (body ~ /==$/)
    rest = size + length(TRUSTED) / 4
    head = der(SEQUENCE, CERT_BAG der("\\240", typed(X509, "", size), size), rest)
    total += length(head) / 4 + rest
    bags[++count] = head " " body " " TRUSTED
    next
  }
  { body = body $1 }
  END {
    if (!count) exit 1
    safe = der(SEQUENCE, typed(DATA, der(SEQUENCE, "", total), total), total)
    printf "%s", der(SEQUENCE, "\\002\\001\\003" typed(DATA, safe, total), total)
    for (n = 1; n <= count; n++) print bags[n]
  }
' "$1" >"$2.parts" || { echo "tls-render: $1 holds no certificate" >&2 && exit 1; }
while read -r before certificate after; do
  # shellcheck disable=SC2059
  printf "$before" && echo "$certificate" | base64 -d && printf "$after" || exit 1
done <"$2.parts" >"$2"
rm "$2.parts"
