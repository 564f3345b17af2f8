import pMap from "p-map";
import { BULK_CONCURRENCY } from "../../capabilities/cluster/bulk";
import type { Client } from "../../capabilities/cluster/client";
import { lacksRight } from "../../capabilities/cluster/errors";
import type { Kind } from "../../capabilities/model/kinds";
import { CopyRole } from "../../capabilities/model/names";
import { keyOf, type Ref } from "../../capabilities/model/objects";
import { Reason } from "../../capabilities/model/reasons";
import { roleOf } from "../../capabilities/model/secret-sorts";
import { InvalidInput } from "../../capabilities/model/text";
import {
  claimedSource,
  type Copyable,
  COPYABLE_KINDS,
} from "../../capabilities/secret-copy/copyable";
import { BAD_POINTER } from "../../capabilities/secret-copy/judge";
import type { Hindrance } from "../../capabilities/secret-copy/offers";
import { type CopyState, planCopies, type Target } from "../../capabilities/secret-copy/plan";
import type { Step } from "../../capabilities/secret-copy/shape";
import { hindranceOf } from "../../capabilities/secret-copy/steps";
import { summarize } from "../../capabilities/secret-copy/summary";
import type { Session } from "../command";
import { readCopyStates } from "./states";

export interface TargetStatus extends Partial<Hindrance> {
  target: string;
  /** `push`, `pull`, or `SecretCopy NAME`. */
  via: string;
  current: boolean;
}

export interface SourceStatus {
  kind: string;
  source: string;
  ok: boolean;
  /** How many of the targets have the source's current value. */
  current: number;
  targets: TargetStatus[];
  /** What is wrong with the source's settings, or with a SecretCopy's. */
  problems: (Hindrance & { secretCopy?: string })[];
  /** Copies and placeholders that should have lost the value, and have not. */
  leftovers: string[];
}

const PENDING: Hindrance = {
  reason: Reason.Pending,
  message: "the watcher has not written it yet; if that lasts, check its pod in pepr-system",
};

export async function readStatus(session: Session, only?: Ref): Promise<SourceStatus[]> {
  const { client, progress } = session;
  const policy = await session.policy();
  if (!policy.installed) {
    throw new InvalidInput(
      "there is no SecretPolicy, so nothing is copied; install Secret Warden, or apply the policy again",
    );
  }
  const sources: SourceStatus[] = [];
  for (const kind of COPYABLE_KINDS) {
    progress.show(`Reading ${kind.kind}s`);
    for (const state of await readCopyStates(client, kind, policy, only))
      sources.push(await statusOf(state, kind, client));
  }
  if (only && sources.length === 0) {
    throw new InvalidInput(
      `no source, copy or placeholder is named ${keyOf(only)}; run \`secret-warden status\` to list them`,
    );
  }
  return sources;
}

async function statusOf(
  state: CopyState,
  kind: Kind<Copyable>,
  client: Client,
): Promise<SourceStatus> {
  const planned = planCopies(state);
  const asItIs = async (target: Target): Promise<Target> =>
    target.step ? { ...target, skip: await whyNotTaken(target.step, kind, client) } : target;
  const plan = {
    ...planned,
    targets: await pMap(planned.targets, asItIs, { concurrency: BULK_CONCURRENCY }),
  };
  const summaries = [...plan.offers, ...plan.problems].map(({ origin }) => ({
    origin,
    ...summarize(plan, origin),
  }));
  const problems: SourceStatus["problems"] = summaries
    .filter(({ reason }) => reason !== Reason.Copied && reason !== Reason.TargetsSkipped)
    .map(({ reason, message, origin }) => ({ reason, message, secretCopy: origin }));
  if (roleOf(state.source) === CopyRole.placeholder && !claimedSource(state.source!))
    problems.push({ reason: Reason.InvalidSettings, message: `Not filled: ${BAD_POINTER}.` });

  const targets = [...plan.targets, ...plan.strangers].map(describeTarget);
  const leftovers = plan.removals.map(step => keyOf(step.existing!.metadata));
  return {
    kind: kind.kind,
    source: keyOf(state.at),
    ok:
      summaries.every(({ ok }) => ok) &&
      problems.length + leftovers.length + plan.strangers.length === 0,
    current: targets.filter(({ current }) => current).length,
    targets,
    problems,
    leftovers,
  };
}

function describeTarget({ place, origin, placeholder, skip }: Target): TargetStatus {
  const via = placeholder ? "pull" : origin ? `SecretCopy ${origin}` : "push";
  return { target: keyOf(place), via, current: !skip, ...skip };
}

/** A dry run of the watcher's write meets the same quotas and policies. */
async function whyNotTaken(step: Step, kind: Kind<Copyable>, client: Client): Promise<Hindrance> {
  const write = step.action === "update" ? "replace" : "create";
  return client[write](kind, step.object!, { dryRun: true, metadataOnly: true }).then(
    () => PENDING,
    (error: unknown) => (!lacksRight(error) && hindranceOf(error)) || PENDING,
  );
}
