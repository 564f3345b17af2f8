/** `npm run rights`: writes the capabilities' rights into package.json and docs/rights.md. */
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { format, resolveConfig } from "prettier";
import { sortBy } from "ramda";
import { MODULE_NAMESPACE, PRODUCT } from "../capabilities/model/names";
import type { Right } from "../capabilities/model/rights";
import { loadCapabilities } from "./bundle/load";
import { ROOT } from "./paths";

const TABLE = /(?<=<!-- npm run rights writes this table\. -->\n\n)(\|.*\n)*/;

const read = (file: string): string => readFileSync(join(ROOT, file), "utf8");
const code = (words: string[]): string => words.map(word => `\`${word}\``).join(", ");

function row({ resource, verbs, names, local, reason }: Right, owner: string): string[] {
  const only = [names && code(names), local && `in \`${MODULE_NAMESPACE}\``].filter(Boolean);
  return [code([resource]), verbs.join(", "), only.join(" "), owner, reason];
}

/** Each file that repeats the rights, as it should read. */
export async function derivedFiles(): Promise<Record<string, string>> {
  const { capabilities, footprint } = await loadCapabilities();
  const { peprRbac } = await import("../capabilities");
  const manifest = JSON.parse(read("package.json")) as { pepr: { rbac?: object } };
  manifest.pepr.rbac = peprRbac(PRODUCT, capabilities);

  const ownerOf = (right: Right): string =>
    capabilities.find(({ parts }) => parts.rights?.includes(right))?.name ?? "all";
  const rows = [
    ["Resource", "Verbs", "Only", "Capability", "Why"],
    Array<string>(5).fill("-"),
    ...sortBy(right => right.resource, footprint.rights).map(right => row(right, ownerOf(right))),
  ];
  const filepath = "docs/rights.md";
  const page = read(filepath).replace(TABLE, () =>
    rows.map(cells => `| ${cells.join(" | ")} |\n`).join(""),
  );
  return {
    "package.json": `${JSON.stringify(manifest, null, 2)}\n`,
    [filepath]: await format(page, { ...(await resolveConfig(join(ROOT, filepath))), filepath }),
  };
}

if (require.main === module) {
  void derivedFiles().then(files => {
    for (const [file, text] of Object.entries(files)) writeFileSync(join(ROOT, file), text);
  });
}
