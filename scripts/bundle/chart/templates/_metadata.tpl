{{/* The metadata of an object of this name in the module's namespace. */}}
{{- define "secret-warden.metadata" -}}
metadata:
  name: {{ . }}
  namespace: pepr-system
  labels:
    app.kubernetes.io/name: secret-warden
{{- end }}
