/** Annotations as reflector and kubernetes-replicator, and their users, write them. */
const prefixed = (prefix: string) => (entries: Record<string, string>) =>
  Object.fromEntries(Object.entries(entries).map(([key, value]) => [`${prefix}/${key}`, value]));

export const reflector = prefixed("reflector.v1.k8s.emberstack.com");
export const replicator = prefixed("replicator.v1.mittwald.de");

export const reflection = (source: string, auto = "True") =>
  reflector({
    reflects: source,
    "auto-reflects": auto,
    "reflected-version": "1",
    "reflected-at": "2026-01-01T00:00:00.0000000+00:00",
  });

export const pushedByReplicator = (keys = "password") =>
  replicator({
    "replicated-at": "2026-01-01T00:00:00Z",
    "replicated-from-version": "1",
    "replicated-keys": keys,
  });
