/** Input past one of these is refused. Each is well above what real manifests bring. */
export const Limit = {
  listEntries: 1000,
  /** Each is tried on every namespace, in a process that all tenants share. */
  listGlobs: 100,
  policyListEntries: 200,
  entryLength: 253,
  selectorLength: 4096,
  rulesInRole: 1000,
  spareSealingKeys: 1000,
  managedKeys: 100,
  managedKeyLength: 240,
  rsaKeys: 8,
  generatedLength: 1024,
  managedTextLength: 4096,
  composedBytes: 65_536,
  templateEntries: 32,
  fileMebibytes: 32,
  fileDocuments: 50_000,
  fileNesting: 100,
  documentTokens: 1_500_000,
  documentAliases: 5000,
} as const;
