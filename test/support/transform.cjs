const { transformSync } = require("esbuild");

module.exports = {
  process(source, sourcefile) {
    const isOurs = sourcefile.endsWith(".ts");
    if (!isOurs && !/^\s*(import|export)\b/m.test(source)) return { code: source };
    return transformSync(source, {
      sourcefile,
      loader: isOurs ? "ts" : "js",
      format: "cjs",
      target: "node20",
      supported: { "dynamic-import": false },
      sourcemap: isOurs && "inline",
      logLevel: "error",
    });
  },
};
