groups:
  - name: secret-warden
    rules:
      - alert: SecretWardenNotConverging
        expr: max by (capability) (secret_warden_unsettled_seconds) > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.capability }} has work that keeps failing or waiting."
          description: The watcher's log names the object and the cause.

      - alert: SecretWardenWatchStale
        expr: max by (capability, resource) (secret_warden_watch_age_seconds) > 120
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.capability }} no longer sees changes to {{ $labels.resource }}."
          description: Check that the pods reach the API server, and their logs for a missing right.

      - alert: SecretWardenWatcherDown
        expr: absent(secret_warden_watcher_started == 1)
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: No watcher is running, so grants and copies are neither made nor withdrawn.
          description: Check the Deployment pepr-secret-warden-watcher in pepr-system.

      - alert: SecretWardenPolicyMissing
        expr: max(secret_warden_policy_present) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The SecretPolicy is gone, so the watcher holds still.
          description: Apply the SecretPolicy "default" again.

      - alert: SecretWardenWebhookUnreachable
        expr: sum(increase(apiserver_admission_webhook_fail_open_count{name="pepr-secret-warden.pepr.dev"}[10m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The API server cannot call the webhooks, so no ClusterRole is being confined.
          description: Check the Deployment pepr-secret-warden, and whether its certificate has expired.
