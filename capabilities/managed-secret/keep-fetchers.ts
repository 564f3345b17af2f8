import type { Cache } from "../cluster/cache";
import { carryOut, throwIfAny } from "../cluster/bulk";
import type { Standing } from "../model/conditions";
import { Secrets } from "../model/kinds";
import type { ManagedSecret } from "../model/managed-secret";
import { Label } from "../model/names";
import { isBeingDeleted, keyOf, labelOf, ownValue, type Ref } from "../model/objects";
import { Reason } from "../model/reasons";
import type { Policy } from "../model/secret-policy";
import { quote, someOf } from "../model/text";
import { confirmCurrent, type Context, isObstacle, type Outcome } from "./context";
import { declaredIn, type External, externalName, externalsOf } from "./declaration";
import { keyFault } from "./fault";
import { missingSetting } from "./managers";
import { belongsTo, type Fetcher, fetcherFor, isUpToDate } from "./plan-fetchers";

const AT_ONCE = 4;

/** Keeps an operator's resource for each external key, and none for any other. */
export async function keepFetchers(
  context: Context,
  resource: ManagedSecret,
  policy: Policy,
): Promise<Outcome> {
  const externals = externalsOf(resource.metadata.name, resource.spec, policy);
  const leaving = await prune(context, resource, externals);
  const found = new Map<External, Standing | undefined>();
  const failures = await carryOut(
    externals,
    async external => found.set(external, await keepFetcher(context, resource, external, leaving)),
    AT_ONCE,
  );
  throwIfAny(failures);
  const faults = externals.flatMap(external => found.get(external) ?? []);
  const unwatched = faults.some(({ reason }) =>
    [Reason.Conflict, Reason.Refused].some(r => r === reason),
  );
  return { faults, unwatched };
}

/** Returns the names of the resources that are on their way out. */
async function prune(
  context: Context,
  resource: ManagedSecret,
  externals: External[],
): Promise<string[]> {
  const unknown = declaredIn(resource.spec)
    .filter(({ manager }) => !manager)
    .map(({ key }) => externalName(resource.metadata.name, key));
  const unwanted = context.fetchers.flatMap(cache => {
    const wanted = externals.filter(({ operator }) => operator.kind === cache.kind);
    const names = new Set([...unknown, ...wanted.map(({ name }) => name)]);
    return cache
      .lookUp(keyOf(resource.metadata))
      .filter(live => belongsTo(resource, live) && !names.has(live.metadata.name))
      .map(live => ({ kind: cache.kind, live }));
  });
  const steps = unwanted.filter(({ live }) => !isBeingDeleted(live));
  if (steps.length > 0) await confirmCurrent(context, resource);
  throwIfAny(await carryOut(steps, ({ kind, live }) => context.client.delete(kind, live), AT_ONCE));
  return unwanted.map(({ live }) => live.metadata.name);
}

async function keepFetcher(
  context: Context,
  resource: ManagedSecret,
  external: External,
  leaving: string[],
): Promise<Standing | undefined> {
  const { key, name, manager, operator, settings } = external;
  const { kind, plural, group, apiVersion } = operator.kind;
  const missing = missingSetting(operator, settings);
  if (missing) {
    const what = `lacks the setting ${missing}; set it here, or in the SecretPolicy's secretManagers.${manager}`;
    return keyFault(Reason.InvalidSettings, key, what);
  }
  const cache = context.fetchers.find(cache => cache.kind === operator.kind);
  if (!cache) {
    const what = `needs ${plural}.${group}, which cannot be listed; check that ${operator.title} is running`;
    return keyFault(Reason.OperatorMissing, key, what);
  }
  if (!cache.served) {
    const what = `needs the CRD ${plural}.${group} (${apiVersion}), which is not installed; install ${operator.title}`;
    return keyFault(Reason.OperatorMissing, key, what);
  }
  const at = { name, namespace: resource.metadata.namespace };
  const live = cache.get(at);
  // Two operators must not write one Secret, and the one that leaves deletes it.
  if (leaving.includes(name) || (live && isBeingDeleted(live))) {
    const what = `waits for its earlier resource ${name} to go; check that its operator is running`;
    return keyFault(Reason.AwaitingOperator, key, what);
  }
  const taken = await takenBy(context, resource, cache, at);
  if (taken) {
    const what = `needs the name ${name}, which a ${taken} that is not ours has; delete that, or rename the key`;
    return keyFault(Reason.Conflict, key, what);
  }
  try {
    await put(context, resource, external, cache, live);
  } catch (error) {
    if (!isObstacle(error)) throw error;
    const what = `needs the ${kind} ${name}, which was refused: ${error.detail}. Lift that refusal, or change the key's settings`;
    return keyFault(Reason.Refused, key, what);
  }
  return awaited(context, resource, external);
}

/** The kind of a stranger's object of this name. An operator would overwrite such a Secret. */
async function takenBy(
  { client }: Context,
  { metadata }: ManagedSecret,
  cache: Cache<Fetcher>,
  at: Ref,
): Promise<string | undefined> {
  if (labelOf(cache.get(at), Label.managedSecret) === metadata.name) return undefined;
  for (const kind of [cache.kind, Secrets]) {
    const object = await client.get(kind, at, { metadataOnly: true });
    if (object && labelOf(object, Label.managedSecret) !== metadata.name) return kind.kind;
  }
  return undefined;
}

async function put(
  context: Context,
  resource: ManagedSecret,
  external: External,
  cache: Cache<Fetcher>,
  live: Fetcher | undefined,
): Promise<void> {
  const wanted = fetcherFor(resource, external);
  if (live && isUpToDate(live, wanted, external)) return;
  await confirmCurrent(context, resource);
  const { ownerReferences } = wanted.metadata;
  // Replaced, not applied: an apply would leave in place a source that someone else added.
  const object = live ? { ...wanted, metadata: { ...live.metadata, ownerReferences } } : wanted;
  cache.wrote(
    await context.client[live ? "replace" : "create"](cache.kind, object, { strict: true }),
  );
}

function awaited(
  { secrets }: Context,
  { metadata }: ManagedSecret,
  { key, name, operator, settings }: External,
): Standing | undefined {
  const secret = secrets.get({ name, namespace: metadata.namespace });
  if (!secret || labelOf(secret, Label.managedSecret) !== metadata.name) {
    const look = `kubectl describe ${operator.kind.plural} ${name} -n ${metadata.namespace}`;
    const what = `waits for ${operator.title} to write Secret ${name}; if this lasts, see \`${look}\``;
    return keyFault(Reason.AwaitingOperator, key, what);
  }
  const dataKey = operator.dataKey(settings);
  if (ownValue(secret.data, dataKey) !== undefined) return undefined;
  const has = someOf(Object.keys(secret.data ?? {}).map(quote)) || "nothing";
  const what = `needs ${quote(dataKey)} in Secret ${name}, which has ${has}; check the key's settings`;
  return keyFault(Reason.AwaitingOperator, key, what);
}
