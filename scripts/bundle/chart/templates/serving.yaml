{{- /* All that must agree on the certificate and the webhook's secret path is in this one file. */}}
{{- $name := "pepr-secret-warden" }}
{{- $host := printf "%s.pepr-system.svc" $name }}
{{- $liveTls := lookup "v1" "Secret" "pepr-system" (print $name "-tls") }}
{{- $livePath := lookup "v1" "Secret" "pepr-system" (print $name "-api-path") }}

{{- $path := dig "data" "value" "" $livePath | b64dec }}
{{- $tls := $liveTls.data }}
{{- $renewAfter := dig "metadata" "annotations" "secretwarden.dev/renew-after" "" $liveTls }}
{{- $timestamp := "2006-01-02T15:04:05Z" }}
{{- if or (not $path) (le $renewAfter (dateInZone $timestamp now "UTC")) }}
  {{- $path = randAlphaNum 64 | lower }}
  {{- $days := int .Values.certificateDays }}
  {{- $ca := genCA "Secret Warden webhook CA" $days }}
  {{- $cert := genSignedCert $host nil (list $host) $days $ca }}
  {{- $tls = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $cert.Cert) "tls.key" (b64enc $cert.Key) }}
  {{- $renewAfter = dateInZone $timestamp (dateModify (printf "%dh" (mul $days 12)) now) "UTC" }}
{{- end }}
apiVersion: v1
kind: Secret
{{ include "secret-warden.metadata" (print $name "-tls") }}
  annotations:
    secretwarden.dev/renew-after: {{ quote $renewAfter }}
type: kubernetes.io/tls
data:
  {{- toYaml $tls | nindent 2 }}
---
apiVersion: v1
kind: Secret
{{ include "secret-warden.metadata" (print $name "-api-path") }}
type: Opaque
data:
  value: {{ b64enc $path }}

{{- range $process := list "admission" "watcher" }}
  {{- $deployment := $.Files.Get (printf "deployments/%s.yaml" $process) | fromYaml }}
  {{- $values := get $.Values $process }}
  {{- $_ := set $deployment.spec "replicas" (int ($values.replicas | default $deployment.spec.replicas)) }}
  {{- $pod := $deployment.spec.template }}
  {{- /* Pods restart for a new certificate by this, and for new code by its hash in their arguments. */}}
  {{- $_ = set $pod.metadata "annotations" (dict "checksum/certificate" (sha256sum (get $tls "tls.crt"))) }}
  {{- with $.Values.imagePullSecrets }}
    {{- $_ = set $pod.spec "imagePullSecrets" . }}
  {{- end }}
  {{- $container := first $pod.spec.containers }}
  {{- $_ = set $container "image" $.Values.image }}
  {{- $_ = set $container "resources" ($values.resources | default dict) }}
  {{- range $container.env }}
    {{- if eq .name "LOG_LEVEL" }}{{ $_ = set . "value" $.Values.logLevel }}{{ end }}
  {{- end }}
---
{{ toYaml $deployment }}
{{- end }}

{{- range $file, $_ := .Files.Glob "webhooks/*" }}
  {{- $configuration := $.Files.Get $file | fromYaml }}
  {{- $action := ternary "mutate" "validate" (hasPrefix "Mutating" $configuration.kind) }}
  {{- $service := dict "name" $name "namespace" "pepr-system" "path" (printf "/%s/%s" $action $path) }}
  {{- range $configuration.webhooks }}
    {{- $_ := set . "clientConfig" (dict "service" $service "caBundle" (get $tls "ca.crt")) }}
  {{- end }}
---
{{ toYaml $configuration }}
{{- end }}

{{- if .Values.monitoring.enabled }}
---
# For the ServiceMonitor. A confined Prometheus operator could not read the Secret.
apiVersion: v1
kind: ConfigMap
{{ include "secret-warden.metadata" (print $name "-ca") }}
data:
  ca.crt: {{ get $tls "ca.crt" | b64dec | quote }}
{{- end }}
