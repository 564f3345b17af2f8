import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "./paths";

export interface Block {
  heading: string;
  language: string;
  code: string;
}

/** The fenced blocks of a Markdown page, each with its language and the heading above it. */
export function blocksOf(page: string): Block[] {
  const text = readFileSync(join(ROOT, page), "utf8");
  const blocks: Block[] = [];
  let heading = "";
  const parts = text.matchAll(/^#+ ([^\n]*)|^( *)```(\w*)\n(.*?)^\2```$/gms);
  for (const [, title, indent, language = "", code = ""] of parts) {
    if (title !== undefined) heading = title;
    else
      blocks.push({ heading, language, code: code.replaceAll(new RegExp(`^${indent}`, "gm"), "") });
  }
  return blocks;
}

/** The blocks of one language under a heading. It fails if there are none, so a rename is noticed. */
export function codeUnder(page: string, heading: string, language = "sh"): string[] {
  const blocks = blocksOf(page).filter(
    block => block.heading === heading && block.language === language,
  );
  if (blocks.length === 0) throw new Error(`${page} has no ${language} block under "${heading}"`);
  return blocks.map(block => block.code);
}
