export interface Options {
  readonly runs: number;
  /** Where the `install` part draws its median runs. */
  readonly timeline?: string;
}

export interface Report {
  readonly json: object;
  readonly lines: readonly string[];
}

export interface Part {
  readonly summary: string;
  /** It starts hosts, and so needs root and the sandbox's programs. */
  readonly needsHosts: boolean;
  run(options: Options): Promise<Report>;
}

/** Progress goes to standard error, so that standard output holds only results. */
export function say(message: string): void {
  console.error(message);
}

export function verdict(value: number, limit: number): string {
  return `${value} (target at most ${limit}: ${value <= limit ? "met" : "MISSED"})`;
}
