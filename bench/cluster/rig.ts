import { mkdtempSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { quote } from "../../src/base/shell.ts";
import { hostContainer } from "../../src/platforms/sandbox/boot.ts";
import { bundleOf, runc } from "../../src/platforms/sandbox/containers.ts";
import { diskOf } from "../../src/platforms/sandbox/disk.ts";
import { asRoot, removeTree } from "../../src/platforms/sandbox/root.ts";
import { Command } from "../../test/harness/command.ts";
import { PlainHosts } from "../../test/harness/plain-hosts.ts";
import { scratchDirectory } from "../../test/harness/scratch.ts";
import { say } from "../part.ts";

export interface Shape {
  readonly title: string;
  readonly controllers: readonly [string, ...string[]];
  readonly workers: readonly string[];
  /** For kubeadm, whose further controllers otherwise join one after another. */
  readonly controllersJoinTogether?: boolean;
}

export const SINGLE: Shape = { title: "1 machine", controllers: ["c1"], workers: [] };
export const HA: Shape = {
  title: "3 controllers and 2 workers",
  controllers: ["c1", "c2", "c3"],
  workers: ["w1", "w2"],
};

const BLANK = "blank";

/** Hosts whose disks can be saved and put back in a moment, so that every run starts from the same fresh state. */
export class Rig {
  readonly shape: Shape;
  readonly hosts: PlainHosts;
  readonly names: readonly string[];
  readonly #copies = scratchDirectory("disks");
  readonly #saved = new Set<string>();

  private constructor(shape: Shape, hosts: PlainHosts) {
    this.shape = shape;
    this.hosts = hosts;
    this.names = [...shape.controllers, ...shape.workers];
  }

  static async create(shape: Shape): Promise<Rig> {
    const rig = new Rig(shape, await PlainHosts.create([...shape.controllers, ...shape.workers]));
    await rig.#save(BLANK);
    return rig;
  }

  /** Boots hosts that hold only Debian and sshd. */
  bootBlank(): Promise<void> {
    return this.#boot(BLANK);
  }

  /** Boots hosts as `prepare` left them. It runs once for each label, on blank hosts. */
  async bootPrepared(label: string, prepare: () => Promise<void>): Promise<void> {
    if (!this.#saved.has(label)) {
      await this.bootBlank();
      await prepare();
      await this.#save(label);
    }
    await this.#boot(label);
  }

  async each(work: (name: string) => Promise<unknown>): Promise<void> {
    await Promise.all(this.names.map(work));
  }

  /** The host's first process. Its root and its network can be reached through /proc. */
  pidOf(name: string): number {
    return Number(readFileSync(`${bundleOf(this.hosts.sandbox, hostContainer(name))}/pid`, "utf8"));
  }

  /** Runs a script on a host, with a file of this computer as its standard input. */
  async feed(name: string, script: string, file: string): Promise<void> {
    const exec = [...runc(this.hosts.sandbox).split(" "), "exec", hostContainer(name), "sh", "-ec", script];
    await new Command(["sh", "-c", 'exec "$@" <"$0"', file, ...exec]).succeeds();
  }

  powerOff(): Promise<void> {
    return this.hosts.powerOff(...this.names);
  }

  async #save(label: string): Promise<void> {
    await this.powerOff();
    await this.each((name) => {
      const disk = quote(diskOf(this.hosts.sandbox, name));
      const copy = quote(join(this.#copies, `${label}-${name}`));
      return asRoot(`rm -rf ${disk}/upper/var/log/journal; mv ${disk} ${copy}`, `save the disk of ${name}`);
    });
    this.#saved.add(label);
  }

  /** Programs and image layers are large and never written to, so they are linked. All else is copied. */
  async #boot(label: string): Promise<void> {
    await this.powerOff();
    await this.each(async (name) => {
      const disk = diskOf(this.hosts.sandbox, name);
      await removeTree(disk);
      const script = `cd ${quote(join(this.#copies, `${label}-${name}`))}
        cp -al . ${quote(disk)}
        find . -type f \\( -size -2048k -o -name '*.db' \\) -exec cp -a --remove-destination --parents -t ${quote(disk)} {} +`;
      await asRoot(script, `restore the disk of ${name}`);
    });
    await this.hosts.powerOn(...this.names);
    await this.each((name) => this.hosts.exec(name, "systemctl is-system-running --wait"));
    // Otherwise etcd's first writes would wait for the last run's.
    await asRoot(`sync -f ${quote(this.#copies)}`, "flush the disks");
  }
}

const rigs = new Map<Shape, Rig>();

/** Parts share a rig and its saved disks. Its hosts are off afterwards, and are removed when the process ends. */
export async function withRig<T>(shape: Shape, work: (rig: Rig) => Promise<T>): Promise<T> {
  const rig = rigs.get(shape) ?? (await Rig.create(shape));
  rigs.set(shape, rig);
  try {
    return await work(rig);
  } catch (error) {
    const logs = mkdtempSync(join(tmpdir(), "bootkeel-failure-"));
    await rig.hosts.saveLogs(logs);
    say(`The hosts' logs are in ${logs}`);
    throw error;
  } finally {
    await rig.powerOff();
  }
}
