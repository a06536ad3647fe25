import type { Problem } from "./types.js";

const MAX_WAIT_MS = 60_000;

/** The header holds either a number of seconds or a date. */
function secondsToWait(retryAfter: string): number {
  if (/^\d+$/.test(retryAfter)) return Number(retryAfter);
  return Math.max(Math.ceil((Date.parse(retryAfter) - Date.now()) / 1000), 0) || 0;
}

/** Whether a later try may succeed. Proxies have their own 5xx, such as Cloudflare's 520 to 530. */
const mayPass = (status: number) =>
  [408, 429].includes(status) || (status >= 500 && ![501, 505].includes(status));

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
    return new FanlineError(
      answer.status,
      problem ?? {},
      secondsToWait(answer.headers.get("Retry-After") ?? ""),
    );
  }
}

/** Waits before another try, or throws the error if none would help. */
export async function backOff(error: unknown, failures: number, signal?: AbortSignal): Promise<void> {
  const refusal = error instanceof FanlineError ? error : undefined;
  if (refusal && !mayPass(refusal.status)) throw error;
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
