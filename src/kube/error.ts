import { BootkeelError, type ErrorDetails } from "../base/errors.ts";
import { isJsonObject, type JsonObject } from "../base/json.ts";

export class KubeError extends BootkeelError {
  override readonly name: string = "KubeError";
  /** The HTTP status, or 0 when there was no answer. */
  readonly status: number;

  constructor(status: number, message: string, details: ErrorDetails = {}) {
    super(status === 0 ? "kube.unreachable" : "kube.refused", message, details);
    this.status = status;
  }
}

export function hasStatus(error: unknown, ...statuses: readonly number[]): error is KubeError {
  return error instanceof KubeError && statuses.includes(error.status);
}

/** The error for a refused request. `body` is a Status object, or plain text from a health endpoint. */
export function refusal(request: string, status: number, body: string): KubeError {
  const parsed = parseStatus(body);
  const [first = "", ...rest] = (typeof parsed?.message === "string" ? parsed.message : body).trim().split("\n");
  const causes = isJsonObject(parsed?.details) && Array.isArray(parsed.details.causes) ? parsed.details.causes : [];
  const evidence = causes.filter(isJsonObject).map((cause) => String(cause.message));
  return new KubeError(status, `the API server answered ${request} with ${status}: ${first}`, {
    evidence: [...evidence.filter((line) => !first.includes(line)), ...rest.filter((line) => !line.startsWith("[+]"))],
  });
}

function parseStatus(body: string): JsonObject | undefined {
  try {
    const parsed: unknown = JSON.parse(body);
    return isJsonObject(parsed) ? parsed : undefined;
  } catch {
    return undefined;
  }
}
