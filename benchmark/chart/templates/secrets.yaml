{{- $root := genCA "root" 3650 }}
{{- range $app := until (int .Values.apps) }}
{{- range $server := list "registry" "online" "offline" }}
{{- $name := printf "feast-app-%d-%s" $app $server }}
{{- $names := list $name (printf "%s.ml.svc" $name) (printf "%s.ml.svc.cluster.local" $name) }}
{{- $leaf := genSignedCert $name nil $names 365 $root }}
---
apiVersion: v1
kind: Secret
metadata: {name: {{ $name }}-tls, namespace: ml}
type: kubernetes.io/tls
data:
  tls.crt: {{ b64enc $leaf.Cert }}
  tls.key: {{ b64enc $leaf.Key }}
  ca.crt: {{ b64enc $root.Cert }}
{{- end }}
{{- $ray := genCA (printf "app-%d" $app) 3650 }}
---
apiVersion: v1
kind: Secret
metadata: {name: app-{{ $app }}-ca-secret, namespace: ml}
data:
  ca.crt: {{ b64enc $ray.Cert }}
  ca.key: {{ b64enc $ray.Key }}
{{- end }}
