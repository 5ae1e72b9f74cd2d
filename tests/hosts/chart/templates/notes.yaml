apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-notes
data:
  notes: {{ toJson .Values.notes | quote }}
