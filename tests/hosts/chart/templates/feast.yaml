{{- if .Values.feast }}
apiVersion: feast.dev/v1
kind: FeatureStore
metadata:
  name: {{ .Release.Name }}
spec:
  feastProject: example
  services:
    onlineStore:
      server: {}
      persistence:
        file:
          pvc: {create: {}, mountPath: /data}
{{- end }}
