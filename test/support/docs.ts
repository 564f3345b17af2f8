export { blocksOf, codeUnder } from "../../scripts/markdown";
