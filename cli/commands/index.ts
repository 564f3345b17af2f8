/** Each export adds one command to the program. */
export { audit } from "./audit";
export { check } from "./check";
export { clean } from "./clean";
export { fixExternalSecrets } from "./fix-external-secrets";
export { secretsRender } from "./secrets-render";
export { verify } from "./verify";
export { keys } from "./keys";
export { confine } from "./confine";
export { release } from "./release";
export { status } from "./status";
export { whoCan } from "./who-can";
export { migrate } from "./migrate";
