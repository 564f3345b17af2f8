import { EventEmitter } from "node:events";
import type { Client } from "../cluster/client";
import { Namespaces } from "../model/kinds";
import type { Mode } from "../model/secret-policy";
import type { WardenCapability, Watcher } from "./capability";
import { installCrds } from "./crds";
import { Engine } from "./engine";
import { EventReporter } from "./events";
import { footprintOf } from "./footprint";
import { reconcileInstallation } from "./installation";
import { log } from "./log";
import { watcherStarted } from "./metrics";
import { NativePolicies } from "./native-policies";
import type { Settings } from "./settings";

export interface WatcherOptions {
  client: Client;
  settings: Settings;
  capabilities: WardenCapability[];
  firstMode: Mode;
}

/** The capability label of the metrics for work that no capability owns. */
export const CORE = "secret-policy";

/** Installs what is missing, then starts each capability's reconciler. */
export async function startWatcher(options: WatcherOptions): Promise<void> {
  const { client, settings, capabilities, firstMode } = options;
  const engine = new Engine(client, CORE);
  const footprint = footprintOf(capabilities, settings.moduleName);
  const events = new EventReporter(client, flush => new Engine(client, "events").queue(flush));
  const names = [...footprint.authorChecks, ...footprint.twins].map(native => native.name);
  const [natives, namespaces] = await Promise.all([
    NativePolicies.follow(engine, names),
    engine.follow(Namespaces, { metadataOnly: true }),
  ]);

  let crdsInstalled = false;
  const queue = engine.queue(async () => {
    // Only when needed: an outgoing watcher must not undo an upgrade of the CRDs.
    if (!crdsInstalled || !settings.cache.served) await installCrds(client, footprint.crds);
    crdsInstalled = true;
    await reconcileInstallation({ client, settings, natives, events, footprint, firstMode });
  });
  const refresh = (): void => queue.add("installation");
  settings.cache.subscribe(refresh);
  settings.cache.onServedChange(refresh);
  natives.onChange(refresh);
  refresh();

  const writtenSecrets: Watcher["writtenSecrets"] = new EventEmitter();
  for (const { name, parts } of capabilities) {
    const authorChecksInForce = (): boolean =>
      (parts.authorChecks ?? []).every(check => natives.obstacle(check) === undefined);
    const onChange = (listener: () => void): void => {
      let inForce = authorChecksInForce();
      natives.onChange(() => {
        if (inForce !== (inForce = authorChecksInForce())) listener();
      });
    };
    await parts.watch?.({
      client,
      engine: new Engine(client, name),
      settings,
      events,
      namespaces,
      nativePolicies: { authorChecksInForce, onChange, refresh },
      writtenSecrets,
    });
  }
  watcherStarted.set(1);
  log.info("the watcher is running");
}
