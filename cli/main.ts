#!/usr/bin/env node
import { CommanderError } from "commander";
import { explain } from "../capabilities/cluster/errors";
import { PRODUCT } from "../capabilities/model/names";
import { ExitCode } from "./command";
import { plain } from "./output";
import { createProgram } from "./program";

// A reader that has seen enough, such as `head`, is no failure of ours.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") throw error;
});

// As kubectl takes them: `-o=json`, `-n=team-a`.
const argv = process.argv.map(argument => argument.replace(/^(-[a-z])=/, "$1"));

createProgram()
  .parseAsync(argv)
  .catch((error: unknown) => {
    // Commander has already printed its help or its complaint.
    if (error instanceof CommanderError && error.exitCode === 0) return;
    if (!(error instanceof CommanderError)) console.error(`${PRODUCT}: ${plain(explain(error))}`);
    process.exitCode = ExitCode.couldNotRun;
  });
