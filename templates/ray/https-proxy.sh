#!/bin/sh
# Serves this pod's plain HTTP ports over TLS, with nginx. Written by tls-render.
# No variable is written in braces, which Flux would take for its own.
set -ef
cd /etc/https-proxy/run
# create-cert leaves https.crt where Ray's own certificate would not suit every client.
cat ../tls/https.crt >own.crt 2>/dev/null || cat ../tls/server.crt >own.crt

# A kernel without IPv6 refuses even to listen on it.
case $POD_IPS in
*:*) any="[::]" both=ipv6only=off loopback=127.0.0.1,::1 ;;
*) any=0.0.0.0 both="" loopback=127.0.0.1 ;;
esac
IFS=,

# server NAME TLS_PORT PLAIN_PORT ADDRESSES. Ray listens on at least one of those addresses.
server() {
  echo "upstream $1 {"
  rank=""
  for ip in $4; do
    case $ip in *:*) ip="[$ip]" ;; esac
    echo "server $ip:$3 max_fails=0 $rank;"
    rank=backup
  done
  echo "keepalive 512; keepalive_requests 1000000; keepalive_timeout 4s; }"
  echo "server { listen $any:$2 ssl $both; include $1.conf; }"
  [ -z "$ISSUED_NAMES" ] || echo "server { listen $any:$2; server_name $ISSUED_NAMES;
    ssl_certificate issued.pem; ssl_certificate_key issued.pem; include $1.conf; }"
}
{
  # Serve asks for no token, so one that listens on loopback stays private.
  server serve "$SERVE_TLS" "$SERVE" "$POD_IPS"
  [ -z "$DASHBOARD" ] || server dashboard "$DASHBOARD_TLS" "$DASHBOARD" "$loopback,$POD_IPS"
} >servers.conf

echo "location / { proxy_pass http://serve; }" >serve.conf

cat >dashboard.conf <<'END'
# Anyone can reach this port, and a Ray from before 2.52 ignores its token. So a request passes
# only after Ray has refused one that has no token. Ray may restart, so each request asks again.
location / {
  auth_request /.without-token;
  error_page 401 = @has_login;
  error_page 500 =502 @not_ready;
  try_files /.nothing @no_login;
}
location = /.without-token {
  internal;
  proxy_pass http://dashboard/api/version;
  proxy_pass_request_headers off;
  proxy_pass_request_body off;
  proxy_set_header Host localhost;
  proxy_set_header Content-Length "";
}
location @has_login {
  proxy_pass http://dashboard;
  # Ray sees plain HTTP, and so would let a browser send its token cookie in the clear.
  proxy_cookie_flags ~ secure;
}
location @no_login { return 503 "Closed, since this Ray asks for no token. Is it older than 2.52?\n"; }
location @not_ready { return 502 "Ray's dashboard is not ready.\n"; }
END

cat >nginx.conf <<'END'
daemon off;
pid nginx.pid;
error_log stderr warn;
worker_rlimit_nofile 8192;
events { worker_connections 4096; }
http {
  access_log off;
  server_tokens off;
  client_body_temp_path body;
  proxy_temp_path proxy;
  fastcgi_temp_path fastcgi;
  scgi_temp_path scgi;
  uwsgi_temp_path uwsgi;

  ssl_certificate own.crt;
  ssl_certificate_key ../tls/server.key;
  ssl_protocols TLSv1.2 TLSv1.3;
  ssl_ciphers ECDHE+AESGCM:ECDHE+CHACHA20;
  server_names_hash_bucket_size 512;

  # Uploads and replies stream through, so nothing is stored. Ray has its own limits.
  client_max_body_size 0;
  proxy_request_buffering off;
  proxy_buffering off;
  proxy_buffer_size 64k;
  proxy_buffers 4 64k;
  # A job may print nothing for days while its log is followed.
  proxy_read_timeout 24d;
  proxy_send_timeout 1h;
  client_body_timeout 1h;
  send_timeout 1h;
  keepalive_timeout 1h;
  keepalive_requests 1000000;

  # Serve takes a URL of 64 kB and any header name, such as serve_multiplexed_model_id.
  large_client_header_buffers 8 128k;
  ignore_invalid_headers off;
  # These headers of a reply are meant for a proxy of the user's, further out.
  proxy_ignore_headers X-Accel-Buffering X-Accel-Charset X-Accel-Expires X-Accel-Limit-Rate X-Accel-Redirect;
  proxy_pass_header X-Accel-Buffering;
  proxy_pass_header X-Accel-Charset;
  proxy_pass_header X-Accel-Expires;
  proxy_pass_header X-Accel-Limit-Rate;
  proxy_pass_header X-Accel-Redirect;
  proxy_pass_header Server;
  map $http_upgrade $hop { default upgrade; "" ""; }
  proxy_http_version 1.1;
  proxy_set_header Upgrade $http_upgrade;
  proxy_set_header Connection $hop;
  proxy_set_header Host $http_host;
  proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
  proxy_set_header X-Forwarded-Proto https;
  proxy_redirect http://$http_host/ https://$http_host/;
  include servers.conf;
}
END
set -- nginx -e stderr -p "$PWD" -c "$PWD/nginx.conf"

# take_issued NGINX... succeeds if the Secret has a new pair that nginx can load, and installs it.
take_issued() {
  pair=$(cat ../issued/tls.crt 2>/dev/null && echo && cat ../issued/tls.key) || return
  [ "$pair" != "$seen" ] || return
  seen=$pair
  mv issued.pem last.pem && echo "$pair" >issued.pem && "$@" -qt && return
  echo "The issuer's certificate can't be loaded, so the last one stays in use." >&2
  mv last.pem issued.pem && return 1
}
if [ -n "$ISSUED_NAMES" ]; then
  rm -f nginx.pid
  cat own.crt ../tls/server.key >issued.pem
  take_issued "$@" || echo "Until the issuer's certificate comes, the pod's own stands in." >&2
  # A reload lets open requests and streams finish.
  while sleep 2 || :; do
    if take_issued "$@"; then until "$@" -s reload; do sleep 2; done; fi
  done &
fi
exec "$@"
