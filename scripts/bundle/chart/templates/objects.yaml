{{- /* Helm keeps a release, private key included, in the release's namespace. */}}
{{- if ne .Release.Namespace "pepr-system" }}
  {{- fail "Pepr modules run in pepr-system; add --namespace pepr-system --create-namespace" }}
{{- end }}
{{- range $path, $_ := .Files.Glob "objects/*" }}
---
{{ $.Files.Get $path }}
{{- end }}
{{- if .Values.aggregateMarker }}
---
{{ .Files.Get "aggregate-marker.yaml" }}
{{- end }}
---
apiVersion: v1
kind: Secret
{{ include "secret-warden.metadata" "pepr-secret-warden-module" }}
type: Opaque
data:
  {{- (.Files.Glob "code/*").AsSecrets | nindent 2 }}
