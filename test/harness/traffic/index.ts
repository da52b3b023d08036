import { expect } from "vitest";
import type { Project } from "../project.ts";
import { LOG_FOLDER, startWorkloads, supplyOn } from "./workloads.ts";
import { Writer } from "./writer.ts";

interface Counts {
  readonly requests: Readonly<Record<"writer" | "pod" | "service", { total: number; retried: number }>>;
  readonly failures: readonly string[];
  readonly writes: number;
  readonly lostWrites: readonly string[];
}

/** Three clients that use a cluster the whole time: a writer outside it, and pods that call the API and a Service. */
export class Traffic {
  readonly writer: Writer;
  readonly #project: Project;
  readonly #workers: readonly string[];
  readonly #counted = new Set<string>();
  #writes = 0;
  #since = performance.now();

  /** The workloads must be running. */
  constructor(project: Project, workers: readonly string[], writer: Writer) {
    this.#project = project;
    this.#workers = workers;
    this.writer = writer;
  }

  /** The pods log on `workers`, which must be where they run and must not be removed. */
  static async start(project: Project, workers: readonly [string, ...string[]]): Promise<Traffic> {
    await startWorkloads(project, await supplyOn(project, workers[0]));
    return new Traffic(project, workers, new Writer(await project.must("kubeconfig")));
  }

  /** Since the last look, each client has been at work, no request has failed and no write is lost. */
  async expectNoHarm(during: string): Promise<void> {
    const counts = await this.#count();
    console.log(`${during}, ${Math.round((performance.now() - this.#since) / 1000)} s: ${JSON.stringify(counts)}`);
    this.#since = performance.now();
    expect.soft(counts).toMatchObject({ failures: [], lostWrites: [] });
    for (const { total } of Object.values(counts.requests)) expect.soft(total).toBeGreaterThan(20);
  }

  async #count(): Promise<Counts> {
    const logs = await Promise.all(
      this.#workers.map((name) => this.#project.hosts.exec(name, `grep -H . ${LOG_FOLDER}/*`)),
    );
    const all = [
      ...logs.flatMap(({ stdout }) => stdout.split("\n")),
      ...this.writer.lines.map((line, at) => `${at}:${line}`),
    ];
    const lines = all.filter((line) => !this.#counted.has(line));
    for (const line of lines) this.#counted.add(line);
    const of = (client: string): { total: number; retried: number } => ({
      total: lines.filter((line) => line.includes(`:${client} `)).length,
      retried: lines.filter((line) => line.includes(`:${client} retried `)).length,
    });
    const writes = this.writer.writes - this.#writes;
    this.#writes += writes;
    return {
      requests: { writer: of("writer"), pod: of("pod"), service: of("service") },
      failures: lines.filter((line) => /^[^:]*:\w+ failed /.test(line)),
      writes,
      lostWrites: await this.writer.lost(),
    };
  }
}
