import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { RECORD_PATH, STATE_COPY_PATH } from "../../src/engine/machine/install-manifest.ts";
import { Project } from "../../test/harness/project.ts";
import { now } from "../measure.ts";
import type { Installer, Span, Timed } from "./installer.ts";
import type { Rig } from "./rig.ts";

interface TraceEvent {
  readonly ph: string;
  readonly name: string;
  readonly cat?: string;
  readonly pid: number;
  readonly ts: number;
  readonly dur: number;
  readonly args: { readonly name?: string };
}

/** Bootkeel as its users run it: the built command, on the ssh platform, as a sudo user, with default settings. */
export class Bootkeel implements Installer {
  readonly name = "bootkeel";
  readonly #rig: Rig;
  readonly #project: Project;
  readonly #label: string;

  /** `released` is the command of the last release, to run in place of this one. */
  constructor(rig: Rig, released?: string) {
    this.#rig = rig;
    this.#project = new Project({}, rig.hosts);
    this.#project.program = released ?? this.#project.program;
    this.#label = released ? "released" : "bootkeel";
  }

  async onPreparedHosts(version: string): Promise<Timed> {
    await this.#choose(version);
    await this.#rig.bootPrepared(`${this.#label}-${version}`, async () => {
      this.#forgetCluster();
      await this.#project.apply("--prepare-only");
      // Unclaimed again, so that the timed run makes its own keys and runs preflight, as kubeadm's does.
      await this.#rig.each((name) => this.#rig.hosts.sh(name, `rm -f ${RECORD_PATH} ${STATE_COPY_PATH}`));
    });
    this.#forgetCluster();
    return () => this.#apply();
  }

  async onBlankHosts(version: string): Promise<Timed> {
    await this.#choose(version);
    await this.#rig.bootBlank();
    this.#forgetCluster();
    return () => this.#apply();
  }

  async stageUpgrade(version: string): Promise<Timed> {
    await this.#choose(version);
    await this.#project.apply("--prepare-only");
    return () => this.#apply();
  }

  /** Throws if there was anything to change. */
  async applyUnchanged(): Promise<void> {
    const { stdout } = await this.#project.apply("--json");
    if (JSON.parse(stdout).changed !== false) throw new Error(`apply found something to change: ${stdout}`);
  }

  async #choose(version: string): Promise<void> {
    const { hosts, shape } = this.#rig;
    this.#project.write({
      kubernetes: { version },
      // The check runs, and finds the containerd that --prepare-only started.
      preflight: { waive: ["containerd"] },
      machines: [
        ...shape.controllers.map((name) => hosts.machine(name, "control-plane")),
        ...shape.workers.map((name) => hosts.machine(name, "worker")),
      ],
    });
    await this.#project.fetchRelease();
  }

  #forgetCluster(): void {
    rmSync(this.#project.stateDirectory, { recursive: true, force: true });
  }

  async #apply(): Promise<Span[]> {
    const file = join(this.#project.directory, "trace.json");
    const start = now();
    await this.#project.apply("--trace", file);
    const events: readonly TraceEvent[] = JSON.parse(readFileSync(file, "utf8")).traceEvents;
    const groups = new Map(events.filter(({ ph }) => ph === "M").map(({ pid, args }) => [pid, args.name]));
    return events
      .filter(({ ph }) => ph === "X")
      .map(({ name, cat, pid, ts, dur }) => ({
        label: name,
        machine: this.#rig.names.find((machine) => machine === groups.get(pid)),
        start: start + ts / 1e6,
        end: start + (ts + dur) / 1e6,
        critical: cat === "critical",
      }));
  }
}
