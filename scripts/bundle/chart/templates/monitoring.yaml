{{- if .Values.monitoring.enabled }}
{{- $labels := merge (dict "app.kubernetes.io/name" "secret-warden") .Values.monitoring.labels }}
{{- $metadata := dict "name" "pepr-secret-warden" "namespace" "pepr-system" "labels" $labels }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: secret-warden
  endpoints:
    - targetPort: 3000
      scheme: https
      tlsConfig:
        serverName: pepr-secret-warden.pepr-system.svc
        ca:
          configMap:
            name: pepr-secret-warden-ca
            key: ca.crt
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
