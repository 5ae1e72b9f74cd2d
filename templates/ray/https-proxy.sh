#!/bin/sh
# Serves this pod's plain HTTP ports over TLS, with nginx. Written by tls-render.
# No variable is written in braces, which Flux would take for its own.
set -ef
cd /etc/https-proxy/run

# A kernel without IPv6 refuses even to listen on it.
case $POD_IPS in
*:*) any="[::]" both=ipv6only=off loopback=127.0.0.1,::1 ;;
*) any=0.0.0.0 both="" loopback=127.0.0.1 ;;
esac
IFS=,

# proxy NAME TLS_PORT PLAIN_PORT ADDRESSES [DIRECTIVE]. Ray listens on at least one of those.
proxy() {
  echo "upstream $1 {"
  rank=""
  for ip in $4; do
    case $ip in *:*) ip="[$ip]" ;; esac
    echo "server $ip:$3 max_fails=0 $rank;"
    rank=backup
  done
  echo "keepalive 32; keepalive_timeout 4s; }"
  echo "server { listen $any:$2 ssl $both; location / { proxy_pass http://$1; $5 } }"
}
{
  # Serve asks for no token, so one that listens on loopback stays private.
  proxy serve "$SERVE_TLS" "$SERVE" "$POD_IPS"
  # Ray sees plain HTTP, and so would let a browser send its token cookie in the clear.
  [ -z "$DASHBOARD" ] ||
    proxy dashboard "$DASHBOARD_TLS" "$DASHBOARD" "$loopback,$POD_IPS" "proxy_cookie_flags ~ secure;"
} >servers.conf

cat >nginx.conf <<'END'
daemon off;
pid nginx.pid;
error_log stderr warn;
events { worker_connections 4096; }
http {
  access_log off;
  server_tokens off;
  client_body_temp_path body;
  proxy_temp_path proxy;
  fastcgi_temp_path fastcgi;
  scgi_temp_path scgi;
  uwsgi_temp_path uwsgi;

  ssl_certificate ../tls/server.crt;
  ssl_certificate_key ../tls/server.key;
  ssl_protocols TLSv1.2 TLSv1.3;
  ssl_ciphers ECDHE+AESGCM:ECDHE+CHACHA20;

  # Uploads and replies stream through, so nothing is stored. Ray has its own limits.
  client_max_body_size 0;
  proxy_request_buffering off;
  proxy_buffering off;
  proxy_buffer_size 16k;
  proxy_buffers 4 16k;
  # A job may print nothing for days while its log is followed.
  proxy_read_timeout 24d;
  proxy_send_timeout 1h;

  # Serve picks a model by the header serve_multiplexed_model_id.
  underscores_in_headers on;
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
exec nginx -e stderr -p "$PWD" -c "$PWD/nginx.conf"
