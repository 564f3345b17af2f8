import type { WardenCapability } from "../../capabilities/controller/capability";
import type { Footprint } from "../../capabilities/controller/footprint";

/** The module's capabilities, without the line that Pepr logs for each binding as they load. */
export async function loadCapabilities(): Promise<{
  capabilities: WardenCapability[];
  footprint: Footprint;
}> {
  process.env.LOG_LEVEL = "warn";
  const { capabilities } = await import("../../capabilities");
  const { footprintOf } = await import("../../capabilities/controller/footprint");
  return { capabilities, footprint: footprintOf(capabilities) };
}
