// Some ESM packages export nothing to `require`. The transform can load what they offer to `import`.
module.exports = (path, options) => {
  try {
    return options.defaultResolver(path, options);
  } catch {
    return options.defaultResolver(path, { ...options, conditions: ["node", "import"] });
  }
};
