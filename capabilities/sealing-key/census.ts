import type { Cache } from "../cluster/cache";
import type { Client, Query } from "../cluster/client";
import type { Watcher } from "../controller/capability";
import { Namespaces, Secrets } from "../model/kinds";
import { Label, LEGACY_SEALING_KEY } from "../model/names";
import { isBeingDeleted, type Secret } from "../model/objects";
import type { Policy } from "../model/secret-policy";
import { allow, type Verdict, type Write } from "../model/verdict";
import { type Census, judgeLoss, losesKey } from "./judge";
import { know, type KnownKey, spareKeys } from "./spares";

/** Any tenant can label Secrets of a mebibyte each, and a page is held whole. */
const pageSize = 50;

/** Between them, these have the API server send each sealing key once, and no other Secret. */
const KEY_QUERIES: Query[] = [
  { pageSize, labelSelector: Label.sealingKey },
  {
    pageSize,
    labelSelector: `!${Label.sealingKey}`,
    fieldSelector: `metadata.name=${LEGACY_SEALING_KEY}`,
  },
];

/** Judges by the keys as they are now. The native policy knows them as the watcher last saw them. */
export async function judgeLossLive(
  write: Write<Secret>,
  policy: Policy,
  client: Client,
): Promise<Verdict> {
  if (!losesKey(write)) return allow();
  const { namespace: name = "" } = write.object.metadata;
  const namespace = await client.get(Namespaces, { name }, { metadataOnly: true });
  if (namespace && isBeingDeleted(namespace)) return allow();
  return judgeLoss(write.object, policy, await takeCensus(client));
}

async function takeCensus(client: Client): Promise<Census> {
  const keys: KnownKey[] = [];
  for (const query of KEY_QUERIES) {
    for await (const page of client.pages(Secrets, query)) keys.push(...page.items.map(know));
  }
  const fieldSelector = "status.phase=Terminating";
  const terminating = await client.list(Namespaces, { fieldSelector, metadataOnly: true });
  return { keys, terminating: new Set(terminating.map(({ metadata }) => metadata.name)) };
}

/** Follows the cluster's sealing keys, so that the native policies can name the spare ones. */
export class FollowedKeys {
  #following?: { caches: Cache<Secret, KnownKey>[]; namespaces: Watcher["namespaces"] };

  watch = async ({ engine, namespaces, nativePolicies }: Watcher): Promise<void> => {
    const index = (key: KnownKey): string[] => [key.metadata.namespace];
    const caches = await Promise.all(
      KEY_QUERIES.map(query => engine.follow(Secrets, { ...query, keep: know, index })),
    );
    this.#following = { caches, namespaces };
    for (const cache of caches) cache.subscribe(nativePolicies.refresh);
    namespaces.subscribe((now, before) => {
      const { name } = (now ?? before)!.metadata;
      if (caches.some(cache => cache.lookUp(name).length > 0)) nativePolicies.refresh();
    });
    nativePolicies.refresh();
  };

  /** Undefined until every key has been listed. */
  spares = (policy: Policy): KnownKey[] | undefined => {
    if (!this.#following) return undefined;
    const { caches, namespaces } = this.#following;
    const keys = caches.flatMap(cache => cache.all());
    return spareKeys(keys, policy, name => {
      const namespace = namespaces.get({ name });
      return !namespace || isBeingDeleted(namespace);
    });
  };
}
