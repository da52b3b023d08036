export interface ErrorDetails {
  /** A file position or a machine, such as `cluster.yaml:9:16` or `c2 (192.0.2.12)`. */
  readonly where?: string;
  /** Evidence, one line each: log lines, fingerprints, values. */
  readonly evidence?: readonly string[];
  /** What to do next. */
  readonly fix?: string;
  /** The user's input or usage is at fault, which is exit status 2. */
  readonly badInput?: boolean;
  readonly cause?: unknown;
}

/** A failure that a user can act on. `code` is public and stable, in the form `ssh.host-key-changed`. */
export class BootkeelError extends Error {
  override readonly name: string = "BootkeelError";
  readonly code: string;
  readonly where: string | undefined;
  readonly evidence: readonly string[];
  readonly fix: string | undefined;
  readonly badInput: boolean;

  constructor(code: string, message: string, details: ErrorDetails = {}) {
    super(message, { cause: details.cause });
    this.code = code;
    this.where = details.where;
    this.evidence = details.evidence ?? [];
    this.fix = details.fix;
    this.badInput = details.badInput ?? false;
  }
}

/** The user's input or usage is at fault. */
export class BadInput extends BootkeelError {
  override readonly badInput = true;
}

/** Several failures found in one pass, so that the user can mend them all at once. */
export class ErrorList extends BootkeelError {
  readonly errors: readonly BootkeelError[];

  constructor(code: string, message: string, errors: readonly BootkeelError[]) {
    super(code, message, { badInput: errors.every((error) => error.badInput) });
    this.errors = errors;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Whether `error` is a Bootkeel or system error with one of these codes. */
export function hasCode(error: unknown, ...codes: readonly string[]): boolean {
  return error instanceof Error && "code" in error && codes.includes(String(error.code));
}

/** For a promise's `catch`: an error with one of these codes gives undefined. */
export function ignoring(...codes: readonly string[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasCode(error, ...codes)) throw error;
  };
}

/** For a promise's `catch`: `handle` is given a failure that a user can act on, and anything else is thrown on. */
export function onFailure<T>(handle: (error: BootkeelError) => T): (error: unknown) => T {
  return (error) => {
    if (!(error instanceof BootkeelError)) throw error;
    return handle(error);
  };
}

/** Undefined if `read` throws. Its error is dropped, since that may quote a secret. */
export function tried<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
