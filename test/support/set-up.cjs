const { execFileSync } = require("node:child_process");

// Installs and builds once, before the workers start. Jest's transform does not reach this file's imports.
module.exports = () => {
  execFileSync(process.execPath, ["--import", "tsx", `${__dirname}/prepare.ts`], {
    stdio: "inherit",
  });
};
