/** The command beside kubectl, on the kubeconfigs and environments that people have. */
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { uniq } from "ramda";
import { stringify } from "yaml";
import { ROOT } from "../../scripts/paths";
import { run } from "../../scripts/run";
import { CONTROL_PLANE, provide } from "../../scripts/sandbox/tools";
import { KubeconfigServers } from "../support/kubeconfig-servers";
import { base64, leaksIn, PLANTED } from "../support/planted";
import { useScratch } from "../support/scratch";

const scratch = useScratch();
const home = join(scratch, "home");
const servers = new KubeconfigServers(scratch);
const WARDEN = [process.execPath, join(ROOT, "lib/cli.js")];

beforeAll(async () => {
  await provide(CONTROL_PLANE);
  await servers.start();
});
afterAll(() => servers.stop());

const url = (name: string, host = "127.0.0.1", scheme = "https") =>
  `${scheme}://${host}:${servers.ports[name]}`;
const proxy = (name = "proxy", scheme = "http", login = "") =>
  url(name, `${login}127.0.0.1`, scheme);
/** Go never uses the environment's proxy for 127.0.0.1. This is its other name. */
const REMOTE = "0.0.0.0";
const data = (file: string) => base64(servers.pem(file));

/** A context, a cluster and a user, all with the name of the server. */
const config = (name = "a", { cluster = {}, user = { token: name } as object, ...top } = {}) => ({
  apiVersion: "v1",
  kind: "Config",
  "current-context": name,
  contexts: [{ name, context: { cluster: name, user: name } }],
  clusters: [
    {
      name,
      cluster: { server: url(name), "certificate-authority-data": data("server.crt"), ...cluster },
    },
  ],
  users: [{ name, user }],
  ...top,
});
const NO_AUTHORITY = { "certificate-authority-data": undefined };

interface Setup {
  files: Record<string, object | string>;
  env?: Record<string, string>;
  flags?: string[];
  /** What the user types, at a terminal. */
  typed?: string;
}
const one = (settings: object, rest: Partial<Setup> = {}): Setup => ({
  ...rest,
  files: { one: config("a", settings), ...rest.files },
});
const remote = (env: Record<string, string>, cluster = {}) =>
  one({ cluster: { server: url("a", REMOTE), ...cluster } }, { env });

const EXEC = "client.authentication.k8s.io/v1";
const prints = (status: object) =>
  `cat <<END\n${JSON.stringify({ apiVersion: EXEC, kind: "ExecCredential", status })}\nEND`;
const plugin = (script: string, exec = {}, { user = {}, ...rest } = {}): Setup => {
  const settings = { apiVersion: EXEC, command: "./bin/login", interactiveMode: "IfAvailable" };
  const files = { "deep/bin/login": `#!/bin/sh\n${script}\n` };
  const deep = config("a", { user: { exec: { ...settings, ...exec }, ...user } });
  return { files: { ...files, "deep/one": deep }, env: { KUBECONFIG: "deep/one" }, ...rest };
};
const jwt = (exp: number) =>
  `e30.${Buffer.from(JSON.stringify({ exp })).toString("base64url")}.c2ln`;
const oidc = (token: string) => ({
  "auth-provider": {
    name: "oidc",
    config: { "id-token": token, "client-id": "c", "idp-issuer-url": url("b") },
  },
});

/** What the servers saw of one run. Nothing of this machine's own settings takes part. */
async function attempt(command: string[], { files, env, flags = [], typed }: Setup) {
  rmSync(home, { recursive: true, force: true });
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(home, name)), { recursive: true });
    const text = typeof content === "string" ? content : stringify(content);
    writeFileSync(join(home, name), text, { mode: 0o700 });
  }
  // With no server in a kubeconfig, kubectl goes here and not to its default address.
  const clean = {
    PATH: process.env.PATH,
    HOME: home,
    KUBERNETES_MASTER: url("plain", undefined, "http"),
  };
  const variables = Object.entries({ ...clean, KUBECONFIG: "one", ...env });
  const words = [...command, ...flags];
  const line = typed
    ? ["script", "-qec", words.map(word => `'${word}'`).join(" "), "/dev/null"]
    : words;
  servers.seen = [];
  const outcome = await run("env", ["-i", ...variables.map(pair => pair.join("=")), ...line], {
    cwd: home,
    input: typed,
    mayFail: true,
  });
  return { ...outcome, seen: uniq(servers.seen) };
}
const kubectl = (setup: Setup) => attempt(["kubectl", "get", "--raw", "/apis/x/v1"], setup);
const warden = (setup: Setup) => attempt([...WARDEN, "clean"], setup);

const as = (token: string, server = "a") => ({ server, authorization: [`Bearer ${token}`] });
const DIRECT = [as("a")];
const PROXIED = [{ through: "proxy" }, as("a")];
const two = (KUBECONFIG: string, first = config("a"), rest = {}) => ({
  files: { one: first, two: config("b"), empty: "" },
  env: { KUBECONFIG },
  ...rest,
});

const REACHED: [string, () => Setup, object[]][] = [
  ["a list, whose first file chooses the context", () => two("one:two"), DIRECT],
  [
    "a list with missing, empty and repeated files",
    () => two(":gone:empty:two:two:one"),
    [as("b", "b")],
  ],
  [
    "a list whose first file has no current context",
    () => two("one:two", config("a", { "current-context": "" })),
    [as("b", "b")],
  ],
  [
    "a context from a later file",
    () => two("one:two", undefined, { flags: ["--context", "b"] }),
    [as("b", "b")],
  ],
  [
    "a name in two files, of which the first wins whole",
    () =>
      two("one:two", {
        "current-context": "b",
        users: [{ name: "b", user: { username: "u", password: "p" } }],
      }),
    [{ server: "b", authorization: [`Basic ${base64("u:p")}`] }],
  ],
  [
    "--kubeconfig, which overrides the list",
    () => two("one", undefined, { flags: ["--kubeconfig", "two"] }),
    [as("b", "b")],
  ],
  [
    "~/.kube/config",
    () => ({ files: { ".kube/config": config() }, env: { KUBECONFIG: "" } }),
    DIRECT,
  ],
  [
    "a file saved on Windows",
    () => ({ files: { one: `\uFEFF${stringify(config()).replaceAll("\n", "\r\n")}` } }),
    DIRECT,
  ],
  [
    "JSON with nulls",
    () => ({
      files: {
        one: JSON.stringify(config("a", { cluster: { extensions: null }, preferences: null })),
      },
    }),
    DIRECT,
  ],
  [
    "paths relative to the file that holds each",
    () => ({
      files: {
        "x/one": config("a", {
          cluster: { ...NO_AUTHORITY, "certificate-authority": "../../server.crt" },
          users: null,
        }),
        "y/z/two": {
          users: [
            {
              name: "a",
              user: {
                tokenFile: "token",
                "client-certificate": "../../../ada.crt",
                "client-key": "../../../ada.key",
              },
            },
          ],
        },
        "y/z/token": "from-file\n",
      },
      env: { KUBECONFIG: "x/one:y/z/two" },
    }),
    [{ ...as("from-file"), certificate: "ada" }],
  ],
  [
    "a token beside a token file",
    () => one({ user: { token: "old", tokenFile: "t" } }, { files: { t: "new" } }),
    [as("new")],
  ],
  [
    "a client certificate",
    () =>
      one({
        user: { "client-certificate-data": data("ada.crt"), "client-key-data": data("ada.key") },
      }),
    [{ server: "a", certificate: "ada" }],
  ],
  [
    "a server with no scheme",
    () => one({ cluster: { server: `127.0.0.1:${servers.ports.plain}`, ...NO_AUTHORITY } }),
    [{ server: "plain" }],
  ],
  [
    "plain HTTP, which gets no token",
    () => one({ cluster: { server: url("plain", undefined, "http"), ...NO_AUTHORITY } }),
    [{ server: "plain" }],
  ],
  [
    "tls-server-name",
    () =>
      one({
        cluster: {
          server: url("named"),
          "tls-server-name": "api.example.test",
          "certificate-authority-data": data("named.crt"),
        },
      }),
    [as("a", "named")],
  ],
  [
    "insecure-skip-tls-verify",
    () => one({ cluster: { ...NO_AUTHORITY, "insecure-skip-tls-verify": true } }),
    DIRECT,
  ],
  [
    "an authority of the system",
    () => one({ cluster: NO_AUTHORITY }, { env: { SSL_CERT_FILE: "../server.crt" } }),
    DIRECT,
  ],
  [
    "impersonation in the file",
    () =>
      one({
        user: {
          token: "a",
          as: "zoë",
          "as-uid": "7",
          "as-groups": ["g", "h"],
          "as-user-extra": { "acme.io/team": ["x"] },
        },
      }),
    [
      {
        "impersonate-uid": ["7"],
        "impersonate-group": ["g", "h"],
        "impersonate-extra-acme.io%2fteam": ["x"],
      },
    ],
  ],
  [
    "--as and --as-group",
    () =>
      one(
        { user: { token: "a", as: "zoe" } },
        { flags: ["--as", "lena", "--as-group", "g", "--as-group=h"] },
      ),
    [{ "impersonate-user": ["lena"], "impersonate-group": ["g", "h"] }],
  ],
  ["an OIDC provider's token", () => one({ user: oidc(jwt(4e9)) }), [as(jwt(4e9))]],
  [
    "a plugin beside the file, with arguments and variables",
    () =>
      plugin(prints({ token: "$1-$WHO" }), {
        args: ["first"],
        env: [{ name: "WHO", value: "me" }],
      }),
    [as("first-me")],
  ],
  [
    "a plugin that gives a certificate",
    () =>
      plugin(
        prints({
          clientCertificateData: servers.pem("ada.crt"),
          clientKeyData: servers.pem("ada.key"),
        }),
      ),
    [{ certificate: "ada" }],
  ],
  [
    "a plugin that is told of the cluster",
    () =>
      plugin(
        `case "$KUBERNETES_EXEC_INFO" in *'"server":"${url("a")}"'*) T=told;; esac\n${prints({ token: "$T" })}`,
        { provideClusterInfo: true },
      ),
    [as("told")],
  ],
  [
    "a plugin that asks at the terminal",
    () =>
      plugin(
        `echo Code: >&2; read CODE\n${prints({ token: "$CODE" })}`,
        { interactiveMode: "Always" },
        { typed: "123456\n" },
      ),
    [as("123456")],
  ],
  ["a token beside a plugin", () => plugin("exit 1", {}, { user: { token: "a" } }), DIRECT],
  ["HTTPS_PROXY", () => remote({ HTTPS_PROXY: proxy() }), PROXIED],
  [
    "https_proxy with a password and no scheme",
    () => remote({ https_proxy: `u:p%40@127.0.0.1:${servers.ports.proxy}` }),
    [{ through: "proxy", login: `Basic ${base64("u:p@")}` }, as("a")],
  ],
  ["HTTP_PROXY, which is not for HTTPS", () => remote({ HTTP_PROXY: proxy() }), DIRECT],
  [
    "HTTPS_PROXY and a server on loopback",
    () => one({}, { env: { HTTPS_PROXY: proxy() } }),
    DIRECT,
  ],
  [
    "NO_PROXY with a CIDR",
    () => remote({ HTTPS_PROXY: proxy(), NO_PROXY: "example.test, 0.0.0.0/8" }),
    DIRECT,
  ],
  [
    "NO_PROXY with another port",
    () => remote({ HTTPS_PROXY: proxy(), no_proxy: `${REMOTE}:1` }),
    PROXIED,
  ],
  [
    "proxy-url, which overrides NO_PROXY",
    () => remote({ NO_PROXY: "*" }, { "proxy-url": proxy() }),
    PROXIED,
  ],
  [
    "an HTTPS proxy",
    () => one({ cluster: { "proxy-url": proxy("tlsProxy", "https") } }),
    [{ through: "tlsProxy" }, as("a")],
  ],
  [
    "a SOCKS5 proxy",
    () => one({ cluster: { "proxy-url": proxy("socks", "socks5") } }),
    [{ through: "socks" }, as("a")],
  ],
  [
    "a SOCKS5 proxy with a password",
    () => remote({ HTTPS_PROXY: proxy("socks", "socks5", "u:p@") }),
    [{ through: "socks", login: "u:p" }, as("a")],
  ],
];

test.each(REACHED)(
  "with %s, it reaches the server that kubectl does, as the same user",
  async (_, setup, expected) => {
    const theirs = await kubectl(setup());
    const ours = await warden(setup());
    expect(ours).toMatchObject({ seen: expected });
    expect(ours.seen).toEqual(theirs.seen);
  },
);

// The `get --raw` of kubectl 1.30 drops the path, so it is no reference here.
test("with a server under a path, it keeps the path", async () => {
  const { seen } = await warden(one({ cluster: { server: `${url("a")}/k8s/clusters/c-1/` } }));
  expect(seen).toMatchObject([{ ...as("a"), prefix: "/k8s/clusters/c-1" }]);
});

const REFUSED: [string, () => Setup, RegExp][] = [
  ["an unknown context", () => one({}, { flags: ["--context", "nope"] }), /no context "nope"/],
  ["a current context that is gone", () => one({ "current-context": "old" }), /no context "old"/],
  ["a missing --kubeconfig", () => one({}, { flags: ["--kubeconfig", "gone"] }), /gone \(ENOENT\)/],
  [
    "a broken file in the list",
    () => two("two:one", `token: ${PLANTED}: [`),
    /one \(it is not valid YAML\)/,
  ],
  [
    "a field of the wrong type",
    () => one({ user: { token: [PLANTED] } }),
    /users\[0\].user.token is not valid/,
  ],
  [
    "one name twice in a file",
    () => one({ clusters: [...config().clusters, ...config().clusters] }),
    /two clusters/,
  ],
  [
    "another authority",
    () => one({ cluster: { "certificate-authority-data": data("ada.crt") } }),
    /SELF_SIGNED/,
  ],
  [
    "an authority beside insecure-skip-tls-verify",
    () => one({ cluster: { "insecure-skip-tls-verify": true } }),
    /remove one/,
  ],
  ["a missing token file", () => one({ user: { tokenFile: "gone" } }), /gone \(ENOENT\)/],
  [
    "a missing plugin",
    () => plugin("", { command: "./gone", installHint: "Run\nbrew." }),
    /ENOENT\); Run brew\./,
  ],
  ["a plugin that fails", () => plugin("exit 3"), /exit code 3/],
  [
    "a plugin that prints something else",
    () => plugin(`echo ${PLANTED}`),
    /printed no ExecCredential/,
  ],
  [
    "a plugin that needs a terminal, in a pipe",
    () => plugin("", { interactiveMode: "Always" }),
    /needs a terminal/,
  ],
  ["an OIDC token that cannot be refreshed", () => one({ user: oidc(jwt(1)) }), /has expired/],
];

test.each(REFUSED)(
  "with %s, neither reaches a server, and the last line says why",
  async (_, setup, cause) => {
    expect((await kubectl(setup())).seen).toEqual([]);
    const { seen, exitCode, stderr } = await warden(setup());
    expect([seen, exitCode, stderr.split("\n").at(-1)]).toEqual([
      [],
      2,
      expect.stringMatching(cause),
    ]);
    expect(leaksIn(stderr)).toEqual([]);
  },
);

test("with no current context it tries no address", async () => {
  expect(await warden(one({ "current-context": "" }))).toMatchObject({
    seen: [],
    exitCode: 2,
    stderr: expect.stringContaining("one sets no current context"),
  });
});

test.each([
  "clean",
  "confine reader",
  "release reader",
  "verify",
  "migrate --from reflector",
  "keys move --from a --to b",
])("%s names its context first", async command => {
  const { stderr } = await attempt([...WARDEN, ...command.split(" ")], two("two:one"));
  expect(stderr.split("\n")[0]).toBe(`secret-warden: using context "b" at ${url("b")}`);
});

test("the command loads neither Pepr nor its Kubernetes client", async () => {
  const spy = `process.on("exit", () => require("fs").writeFileSync("loaded", Object.keys(require.cache).join()))`;
  const setup = one(
    {},
    { files: { "spy.cjs": spy }, env: { NODE_OPTIONS: "--require=./spy.cjs" } },
  );
  expect((await warden(setup)).seen).toMatchObject(DIRECT);
  expect(readFileSync(join(home, "loaded"), "utf8")).not.toContain("node_modules");
});
