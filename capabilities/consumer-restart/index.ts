import { WardenCapability } from "../controller/capability";
import { Secrets, WORKLOAD_KINDS } from "../model/kinds";
import { FOLLOW, right } from "../model/rights";
import { watchConsumers } from "./reconciler";

/** Meets the threat of a rotated credential that running pods never pick up. List it before the capabilities that write Secrets. */
export const consumerRestart = new WardenCapability({
  name: "consumer-restart",
  description: "Rolls workloads that ask for it when a copied or generated Secret changes value.",
  rights: [
    ...WORKLOAD_KINDS.map(kind => right(kind, [...FOLLOW, "patch"], "Roll those that ask for it.")),
    right(Secrets, ["get"], "See whether a Secret that a workload uses has a new value."),
    right(Secrets, ["create"], "Make the key under which workloads record values.", {
      local: true,
    }),
  ],
  watch: watchConsumers,
});
