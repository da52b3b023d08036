export interface Summary {
  readonly median: number;
  readonly min: number;
  readonly max: number;
  /** In the order of measuring. */
  readonly samples: readonly number[];
}

/** Seconds on the system's monotonic clock, which all processes share. */
export function now(): number {
  return Number(process.hrtime.bigint()) / 1e9;
}

export async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const start = now();
  await work();
  return now() - start;
}

/** One after another. Runs count from 1. */
export async function repeat<T>(runs: number, work: (run: number) => Promise<T>): Promise<T[]> {
  const results: T[] = [];
  for (let run = 1; run <= runs; run++) results.push(await work(run));
  return results;
}

export function rounded(value: number): number {
  return Number(value.toFixed(3));
}

export function summarize(samples: readonly number[]): Summary {
  const sorted = samples.toSorted((a, b) => a - b);
  const [low, high] = [sorted[(sorted.length - 1) >> 1], sorted[sorted.length >> 1]];
  if (low === undefined || high === undefined) throw new Error("nothing was measured");
  return {
    median: rounded((low + high) / 2),
    min: rounded(Math.min(...samples)),
    max: rounded(Math.max(...samples)),
    samples: samples.map(rounded),
  };
}

/** For runs that each give several figures. */
export function summarizeEach<Figure extends string>(
  runs: readonly Readonly<Record<Figure, number>>[],
): Record<Figure, Summary> {
  const figures = Object.keys(runs[0] ?? {}) as Figure[];
  const entries = figures.map((figure) => [figure, summarize(runs.map((run) => run[figure]))]);
  return Object.fromEntries(entries);
}

export function ratioOf(top: Summary, bottom: Summary): number {
  return rounded(top.median / bottom.median);
}

/** Of an even number, the slower of the middle two. */
export function medianRun<T extends { readonly seconds: number }>(runs: readonly T[]): T {
  const run = runs.toSorted((a, b) => a.seconds - b.seconds)[runs.length >> 1];
  if (!run) throw new Error("nothing was measured");
  return run;
}

export function shown({ median, min, max, samples }: Summary, unit: string, digits = 1): string {
  const range = samples.length > 1 ? `${min.toFixed(digits)} to ${max.toFixed(digits)}` : "one run";
  return `${median.toFixed(digits)} ${unit} (${range})`;
}
