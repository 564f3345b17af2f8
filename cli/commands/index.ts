/** Each export adds one command to the program. */
export { clean } from "./clean";
export { fixExternalSecrets } from "./fix-external-secrets";
export { secretsRender } from "./secrets-render";
