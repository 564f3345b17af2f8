// Imports run one way: pepr.ts and cli → a capability → controller → cluster → model.
const forbid = (name, from, to) => ({ name, severity: "error", from, to });
const SHARED = "^capabilities/(controller|cluster|model)/";

module.exports = {
  forbidden: [
    forbid("no-cycles", {}, { circular: true }),
    forbid(
      "module-stands-alone",
      { path: "^capabilities/" },
      { path: "^(cli|scripts|test|bench)/" },
    ),
    forbid("command-stands-alone", { path: "^cli/" }, { path: "^(scripts|test|bench)/" }),
    forbid(
      "model-is-lowest",
      { path: "^capabilities/model/" },
      { path: "^capabilities/", pathNot: "^capabilities/model/" },
    ),
    forbid(
      "cluster-knows-only-model",
      { path: "^capabilities/cluster/" },
      { path: "^capabilities/", pathNot: "^capabilities/(cluster|model)/" },
    ),
    forbid(
      "capabilities-are-independent",
      { path: "^capabilities/([^/]+)/" },
      { path: "^capabilities/", pathNot: [SHARED, "^capabilities/$1/"] },
    ),
  ],
  options: { doNotFollow: { path: "node_modules" }, tsPreCompilationDeps: true },
};
