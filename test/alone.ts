/**
 * `npm run test:alone [PATTERN…]`: runs each test of the matching files in a Jest, and so on a
 * cluster, of its own. That finds a test that needs another to have run before it.
 */
import { relative } from "node:path";
import pMap from "p-map";
import { uniq } from "ramda";
import config from "../jest.config.cjs";
import { escapeRegExp } from "../scripts/escape-regexp";
import { ROOT } from "../scripts/paths";
import { run } from "../scripts/run";

// The script has built everything once, and a second build would disturb the tests under way.
const projects = config.projects
  .filter(({ displayName }) => displayName !== "cluster")
  .map(({ globalSetup, ...project }) => project);

/** The files that Jest ran, with the outcome of each of their tests. */
async function jest(name: string, args: string[]) {
  const settings = JSON.stringify({ ...config, projects, rootDir: ROOT });
  const { stdout, stderr } = await run(
    "jest",
    ["--config", settings, "--json", "--testNamePattern", name, ...args],
    { cwd: ROOT, mayFail: true },
  );
  if (!stdout) throw new Error(stderr);
  return JSON.parse(stdout).testResults;
}

async function runAlone({ file, name }) {
  const exactly = `^${escapeRegExp(name)}$`;
  const [{ status, message, assertionResults }] = await jest(exactly, ["--runTestsByPath", file]);
  const passed = assertionResults.some(test => test.status === "passed");
  const outcome = status === "failed" ? "failed" : passed ? "passed" : "skipped";
  console.log(`${outcome}  ${relative(ROOT, file)}: ${name}${message && `\n${message}`}`);
  return outcome;
}

async function main(patterns: string[]) {
  // No name matches, so this lists the tests and runs no hook.
  const files = await jest("(?!)", patterns);
  const broken = files.find(({ status }) => status === "failed");
  if (broken) throw new Error(broken.message);
  const tests = files.flatMap(({ name: file, assertionResults }) =>
    uniq(assertionResults.map(({ fullName }) => fullName)).map(name => ({ file, name })),
  );
  const outcomes = await pMap(tests, runAlone, { concurrency: config.maxWorkers });
  const count = (outcome: string) => outcomes.filter(other => other === outcome).length;
  console.log(`${count("passed")} passed, ${count("failed")} failed, ${count("skipped")} skipped`);
  process.exitCode = count("passed") > 0 && count("failed") === 0 ? 0 : 1;
}

main(process.argv.slice(2)).catch(error => {
  console.error(error.message);
  process.exitCode = 1;
});
