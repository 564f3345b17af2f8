#!/usr/bin/env node
import { setFlagsFromString } from "node:v8";
import { CommanderError } from "commander";
import { explain } from "../runtime/kube/errors";
import { createProgram } from "./program";
import { ExitCode } from "./shared/command";
import { note, print } from "./shared/print";

// By default, V8 lets the heap grow to four times what is in use before it collects. A long audit
// log would fill all of that with garbage.
setFlagsFromString("--heap-growing-percent=50");

// `print` reports a failed write. Unheard, the stream's own event would end the process.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => undefined);

async function main(): Promise<void> {
  // As kubectl takes them: `-o=json`, `-n=team-a`.
  const argv = process.argv.map(argument => argument.replace(/^(-[a-z])=/, "$1"));
  let help = "";
  try {
    await createProgram(text => (help += text)).parseAsync(argv);
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    // Commander has already printed any complaint.
    if (error.exitCode !== 0) process.exitCode = ExitCode.couldNotRun;
    else await print(help);
  }
}

main().catch((error: unknown) => {
  note(explain(error));
  process.exitCode = ExitCode.couldNotRun;
});
