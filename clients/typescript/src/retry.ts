import type { Problem } from "./types.js";

const MAX_WAIT_MS = 60_000;

/** An answer that is an error. Act on `code`; it is `unknown` if a proxy answered. */
export class FanlineError extends Error {
  override readonly name = "FanlineError";
  readonly code: string;

  constructor(
    readonly status: number,
    readonly problem: Partial<Problem>,
    readonly retryAfterSeconds = 0,
  ) {
    super(problem.detail ?? `the server answered ${status}`);
    this.code = problem.code ?? "unknown";
  }

  static async of(answer: Response): Promise<FanlineError> {
    const problem = await answer.json().catch(() => null);
    return new FanlineError(answer.status, problem ?? {}, Number(answer.headers.get("Retry-After")) || 0);
  }
}

/** Waits before another try, or throws the error if none would help. */
export async function backOff(error: unknown, failures: number, signal?: AbortSignal): Promise<void> {
  const refusal = error instanceof FanlineError ? error : undefined;
  if (refusal && ![429, 502, 503, 504].includes(refusal.status)) throw error;
  const spread = Math.min(200 * 2 ** failures, 10_000) * (0.5 + Math.random() / 2);
  const ms = Math.min((refusal?.retryAfterSeconds ?? 0) * 1000 + spread, MAX_WAIT_MS);
  if (signal?.aborted) return;
  await new Promise<void>((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, ms);
    signal?.addEventListener("abort", end);
  });
}
