/** Every value in a test's Secrets starts with this, so that a leak can be searched for. */
export const PLANTED = "pl4nted-v4lue-do-not-leak";

export const base64 = (text: string | Buffer) => Buffer.from(text).toString("base64");

/** A Secret's `data`, in which each value is planted: `plant({ password: "v1" })`. */
export const plant = (values: Record<string, string> = { password: "v1" }) =>
  Object.fromEntries(
    Object.entries(values).map(([key, value]) => [key, base64(`${PLANTED}:${value}`)]),
  );

/** The value as it shows in base64 at each of the three offsets, less the ends that neighbours affect. */
const encodings = (value: string) =>
  ["", "x", "xx"].map(shift => base64(shift + value).slice(4, -4));

/** The lines of `text` that hold the value, plain or in base64. */
export function leaksIn(text: string, value = PLANTED) {
  const forms = [value, ...(value.length >= 12 ? encodings(value) : [])];
  return text.split("\n").filter(line => forms.some(form => line.includes(form)));
}
