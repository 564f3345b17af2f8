import { escapeRegExp } from "../escape-regexp";
import { blocksOf } from "../markdown";
import { ROOT } from "../paths";
import type { ControlPlane } from "./control-plane";
import { eventually } from "./wait";

/** A command in a `console` block, and the output shown under it, in which `…` stands for anything. */
export interface Exchange {
  heading: string;
  command: string;
  shown: string;
}

export function transcriptOf(page: string): Exchange[] {
  return blocksOf(page)
    .filter(block => block.language === "console")
    .flatMap(({ heading, code }) =>
      code
        .split(/^\$ /m)
        .slice(1)
        .map(text => {
          const [command = "", ...output] = text.split("\n");
          return { heading, command, shown: output.join("\n").trim() };
        }),
    );
}

/** Runs the command until it prints what is shown, since the watcher takes a moment. Returns that output. */
export function replay(plane: ControlPlane, { command, shown }: Exchange): Promise<string> {
  const literal = (text: string): string => escapeRegExp(text).replace(/ +/g, " +");
  const pattern = new RegExp(`^${shown.split("…").map(literal).join("[^]*")}$`);
  return eventually(async () => {
    const { stdout } = await plane.run("bash", ["-c", `exec 2>&1; ${command}`], {
      cwd: ROOT,
      mayFail: true,
    });
    if (!pattern.test(stdout.trim()))
      throw new Error(`${command}\nprinted\n${stdout}\ninstead of\n${shown}`);
    return stdout.trim();
  });
}
