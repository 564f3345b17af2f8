import { z } from "zod";
import {
  compilePolicy,
  type Policy,
  policySpecSchema,
  SecretPolicies,
} from "../capabilities/model/secret-policy";
import { InvalidInput } from "../capabilities/model/text";
import { parseManifests } from "./documents";
import { readTextFile } from "./files";
import { faultOf, optional } from "./shapes";

/** The SecretPolicy of a file, for commands that need no cluster. Without one: the defaults, enforced. */
export async function readPolicy(path: string | undefined): Promise<Policy> {
  if (path === undefined) {
    return compilePolicy({
      annotationGuard: { mode: "Enforce" },
      readConfinement: { mode: "Enforce" },
    });
  }
  const [manifest, ...others] = [...parseManifests(await readTextFile(path))].filter(
    ({ object }) => object.kind === SecretPolicies.kind,
  );
  if (!manifest || others.length > 0) {
    const amount = manifest ? "more than one" : "no";
    throw new InvalidInput(`${path} holds ${amount} SecretPolicy; give --policy a file with one`);
  }
  const { data, error } = z.object({ spec: optional(policySpecSchema) }).safeParse(manifest.object);
  if (data) return compilePolicy(data.spec);
  const fault = faultOf(error);
  const line = manifest.document.lineOf([...manifest.path, ...fault.path]);
  throw new InvalidInput(`${path}:${line}: ${fault.message}; fix the SecretPolicy`);
}
