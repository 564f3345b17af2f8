// Runs before `npm start` and `npm test`, so that either works in a fresh clone.
const { spawnSync } = require("node:child_process");
const { statSync } = require("node:fs");

const changedAt = path => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

if (changedAt("node_modules/.package-lock.json") < changedAt("package-lock.json")) {
  process.exit(spawnSync("npm", ["ci"], { stdio: "inherit" }).status ?? 1);
}
