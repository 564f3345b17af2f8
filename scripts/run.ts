import spawn, { SubprocessError } from "nano-spawn";

export interface Outcome {
  exitCode: number;
  stdout: string;
  stderr: string;
}

export interface RunOptions {
  input?: string;
  cwd?: string;
  env?: Record<string, string | undefined>;
  /** Return a non-zero exit instead of throwing it. */
  mayFail?: boolean;
}

/** Runs a program to its end, with no shell. */
export async function run(
  program: string,
  args: string[],
  options: RunOptions = {},
): Promise<Outcome> {
  const { input, cwd, mayFail } = options;
  const stdin = input === undefined ? "ignore" : { string: input };
  try {
    const env = { ...process.env, ...options.env };
    const { stdout, stderr } = await spawn(program, args, { stdin, cwd, env });
    return { exitCode: 0, stdout, stderr };
  } catch (error) {
    if (!(error instanceof SubprocessError)) throw error;
    const { exitCode, stdout, stderr, message, output } = error;
    if (mayFail && exitCode !== undefined) return { exitCode, stdout, stderr };
    throw new Error(`${message}\n${output}`, { cause: error.cause });
  }
}
