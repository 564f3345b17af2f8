#!/usr/bin/env bash
# Runs the bundle's real pods in a throw-away k3d cluster, and proves them with `verify`.
# It needs Docker, k3d and kubectl, and leaves your own kubeconfig alone.
#
# NOT RUN by the tests or CI, which have no Docker.
set -euo pipefail
cd "$(dirname "$0")/.."

for program in docker k3d kubectl; do
  command -v "$program" >/dev/null || { echo "Install $program first." >&2; exit 2; }
done

node scripts/install-missing.cjs
npm run build

cluster="secret-warden-$$"
KUBECONFIG=$(mktemp)
export KUBECONFIG
trap 'k3d cluster delete "$cluster"; rm -f "$KUBECONFIG"' EXIT
k3d cluster create "$cluster" --image "${K3S_IMAGE:-rancher/k3s:v1.34.1-k3s1}" \
  --api-port "127.0.0.1:${API_PORT:-6550}"

kubectl create namespace pepr-system
kubectl label namespace pepr-system pod-security.kubernetes.io/enforce=restricted
kubectl apply --server-side -f dist/secret-warden.yaml
kubectl wait crd/secretpolicies.secretwarden.dev --for=condition=Established
kubectl apply --server-side --force-conflicts -f - <<'POLICY'
apiVersion: secretwarden.dev/v1alpha1
kind: SecretPolicy
metadata: { name: default }
spec:
  annotationGuard: { mode: Enforce }
  readConfinement: { mode: Enforce }
POLICY

for deployment in pepr-secret-warden pepr-secret-warden-watcher; do
  kubectl rollout status "deployment/$deployment" --namespace pepr-system --timeout=5m
done
kubectl wait secretpolicy/default --for=condition=Ready --timeout=5m
npx secret-warden verify
