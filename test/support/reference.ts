/**
 * What the cluster should hold, worked out the simplest way from what users wrote. It shares no
 * code with the product, and knows only the forms that the churn writes.
 */
const P = "secretwarden.dev/";
const keyOf = ({ metadata }) => `${metadata.namespace}/${metadata.name}`;
const roleOf = object => object.metadata.labels?.[`${P}copy`];
const said = (object, name: string) => object.metadata.annotations?.[P + name];

const matches = (glob: string, name: string) =>
  new RegExp(`^${glob.replaceAll("*", ".*")}$`).test(name);
const entries = (list = "") => list.split(",").filter(Boolean);
const excludes = (list, name) =>
  entries(list).some(entry => entry[0] === "!" && matches(entry.slice(1), name));
const lists = (list, name) =>
  entries(list).some(entry => matches(entry, name)) && !excludes(list, name);

function reaches(list, selector, { metadata: { name, labels } }) {
  const [key, value] = selector?.split("=") ?? [];
  return (
    Boolean(list ?? selector) &&
    (!list || lists(list, name)) &&
    (!selector || labels[key] === value)
  );
}

/** For each place, the data of each source that may hold it. Which of two does is history. */
export function expectedCopies(secrets, namespaces, { trusted, guarded }) {
  const sources = secrets.filter(secret => roleOf(secret) === "true");
  const dataOf = source =>
    Object.fromEntries(
      Object.entries(source.data).filter(([key]) => lists(said(source, "keys") ?? "*", key)),
    );
  const expected = new Map<string, { from?: string; data?: object }[]>();

  for (const source of sources) {
    const from = source.metadata.namespace;
    for (const namespace of namespaces) {
      const [to, accepted] = [namespace.metadata.name, said(namespace, "accept-from")];
      const place = `${to}/${said(source, "to-name") ?? source.metadata.name}`;
      const agrees =
        lists(accepted, from) || (from === trusted && to !== guarded && !excludes(accepted, from));
      const isFree = !secrets.some(other => keyOf(other) === place && roleOf(other) !== "replica");
      if (
        agrees &&
        isFree &&
        reaches(said(source, "to-namespaces"), said(source, "to-selector"), namespace)
      ) {
        expected.set(place, [
          ...(expected.get(place) ?? []),
          { from: keyOf(source), data: dataOf(source) },
        ]);
      }
    }
  }
  for (const placeholder of secrets.filter(secret => roleOf(secret) === "pull")) {
    const from = said(placeholder, "copy-from");
    const source = sources.find(candidate => keyOf(candidate) === from);
    const namespace = namespaces.find(
      ({ metadata }) => metadata.name === placeholder.metadata.namespace,
    );
    const admitted =
      source &&
      reaches(said(source, "allow-namespaces"), undefined, namespace) &&
      !excludes(said(namespace, "accept-from"), source.metadata.namespace);
    expected.set(keyOf(placeholder), [{ from, data: admitted ? dataOf(source) : undefined }]);
  }
  return expected;
}

export function actualCopies(secrets) {
  const copies = secrets.filter(secret => ["replica", "pull"].includes(roleOf(secret)));
  return new Map(
    copies.map(copy => [keyOf(copy), { from: said(copy, "copy-from"), data: copy.data }]),
  );
}

const line = (namespace, subjects, verbs) =>
  `${namespace}: ${subjects.map(({ name }) => name)} may ${verbs}`;

/** `written` gives the Secret verbs in each role's manifest. */
export function expectedGrants(
  written: Map<string, string[]>,
  bindings,
  namespaces,
  guarded: string[],
) {
  return bindings
    .filter(({ roleRef }) => roleRef.kind === "ClusterRole" && written.get(roleRef.name)?.length)
    .flatMap(({ metadata, roleRef, subjects }) =>
      namespaces
        .map(namespace => namespace.metadata.name)
        .filter(name => !guarded.includes(name) && (metadata.namespace ?? name) === name)
        .map(name => line(name, subjects, written.get(roleRef.name))),
    )
    .sort();
}

export function actualGrants(roles, bindings) {
  const isGrant = ({ metadata }) => metadata.labels?.[`${P}grant`];
  const parts = [...roles, ...bindings].filter(isGrant);
  return [...new Set(parts.map(keyOf))]
    .map(key => {
      const [role, binding] = [roles, bindings].map(list => list.find(part => keyOf(part) === key));
      return line(
        key.split("/")[0],
        binding?.subjects ?? [],
        role?.rules.flatMap(rule => rule.verbs),
      );
    })
    .sort();
}
