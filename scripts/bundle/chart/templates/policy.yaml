{{- $spec := deepCopy .Values.policy }}
{{- range $section := list $spec.annotationGuard $spec.readConfinement }}
  {{- /* YAML reads a bare Off as false. */}}
  {{- if and $section (kindIs "bool" $section.mode) }}
    {{- $_ := set $section "mode" "Off" }}
  {{- end }}
{{- end }}
apiVersion: secretwarden.dev/v1alpha1
kind: SecretPolicy
metadata:
  name: default
  labels:
    app.kubernetes.io/name: secret-warden
spec:
  {{- toYaml $spec | nindent 2 }}
