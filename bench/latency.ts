import { range, xprod } from "ramda";
import { Secrets } from "../capabilities/model/kinds";
import { ControlPlane } from "../scripts/sandbox/control-plane";
import { type Figure, percentile, timed } from "./figure";
import { randomData, Rig } from "./rig";

const WARM_UP = 300;
const SECRETS = 2000;

/** Creates and updates of a clean Secret, one at a time, taking turns on two control planes. */
export async function latency(): Promise<Figure[]> {
  const bare = new ControlPlane();
  try {
    await bare.start();
    return await new Rig(0).use(async ({ plane }) => {
      const [ours, theirs]: [number[], number[]] = [[], []];
      const sides = [
        [plane, ours],
        [bare, theirs],
      ] as const;
      for (const [n, write] of xprod(range(-WARM_UP, SECRETS), ["create", "replace"] as const)) {
        const metadata = {
          namespace: "default",
          name: `clean${n}`,
          labels: { app: "shop" },
          annotations: { note: "hello" },
        };
        for (const [{ client }, times] of n % 2 === 0 ? sides : sides.toReversed()) {
          const secret = { metadata, data: randomData() };
          const time = await timed(() => client[write](Secrets, secret));
          if (n >= 0) times.push(time);
        }
      }
      return Object.entries({ median: 0.5, p99: 0.99 }).map(([name, share]) => ({
        work: `A clean Secret write, ${name} of ${ours.length}, beside a cluster without the module`,
        unit: "ms",
        measured: percentile(ours, share),
        baseline: percentile(theirs, share),
        goal: 1.05,
      }));
    });
  } finally {
    await bare.stop();
  }
}
