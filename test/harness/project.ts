import { copyFileSync, existsSync, mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { quietTask } from "../../src/base/events.ts";
import { isJsonObject, type JsonObject } from "../../src/base/json.ts";
import { toYaml } from "../../src/base/yaml.ts";
import { declaredMachines } from "../../src/config/expand.ts";
import { loadCluster } from "../../src/config/load.ts";
import { readUserValues } from "../../src/config/values.ts";
import type { RunResult } from "../../src/host/host.ts";
import { plan as planOf } from "../../src/operations/plan.ts";
import { platformFor } from "../../src/platforms/registry.ts";
import { diskOf } from "../../src/platforms/sandbox/disk.ts";
import { findSandbox, updateRecord } from "../../src/platforms/sandbox/record.ts";
import { openReleases } from "../../src/release/open.ts";
import { IMAGE_NAMES, PROGRAM_NAMES, type Release } from "../../src/release/release.ts";
import { StateFolder } from "../../src/state/folder.ts";
import { Command } from "./command.ts";
import { condaPrograms } from "./conda.ts";
import { Hosts } from "./hosts.ts";
import { repositoryFile, scratchDirectory } from "./scratch.ts";
import { ARCH, seedDisks } from "./warm.ts";

/** With these, `apply` may not do what a plain `plan` says. */
const OWN_INPUTS = ["-f", "--file", "--state", "--plan", "--prepare-only"];

/** Hosts that are no sandbox of Bootkeel's, and the cluster file's `platform` for them. */
type GivenHosts = Hosts & { readonly platform: JsonObject };

/** A user's folder with a cluster file, and the commands that they would run in it. */
export class Project {
  readonly directory = scratchDirectory("project");
  readonly file = join(this.directory, "cluster.yaml");
  /** What commands run with. A test may add to it. */
  readonly env: NodeJS.ProcessEnv = {
    ...process.env,
    XDG_CONFIG_HOME: join(this.directory, "config"),
    KUBECONFIG: join(this.directory, "kubeconfig"),
    KUBECACHEDIR: join(this.directory, "kube-cache"),
    BOOTKEEL_KEY_FILE: undefined,
    SSH_AUTH_SOCK: undefined,
  };
  /** Whether a sandbox's new hosts already hold their programs and images. Turn it off to test the uploads. */
  warm = true;
  /** The build of Bootkeel that commands run. */
  program = repositoryFile("dist/bootkeel.js");
  readonly #plain: GivenHosts | undefined;
  readonly #commands: Command[] = [];
  #name = "";
  #mustFetch = false;

  /** With `plain`, commands run on those hosts' network, where addresses are real and nothing else answers. */
  constructor(cluster: JsonObject, plain?: GivenHosts) {
    this.#plain = plain;
    this.write(cluster);
  }

  /** Writes the cluster file. Its name, platform and source default to `test`, a closed sandbox and `packages`. */
  write(cluster: JsonObject): void {
    const kubernetes = { source: "packages", ...(isJsonObject(cluster.kubernetes) && cluster.kubernetes) };
    const platform = withoutInternet(cluster.platform ?? this.#plain?.platform ?? { type: "sandbox" });
    const whole = { apiVersion: "bootkeel/v1", kind: "Cluster", name: "test", ...cluster, kubernetes, platform };
    writeFileSync(this.file, toYaml(JSON.parse(JSON.stringify(whole))));
    this.#name = String(whole.name);
    this.#mustFetch = this.#plain !== undefined && kubernetes.source === "packages";
  }

  get stateDirectory(): string {
    return join(this.directory, ".bootkeel", this.#name);
  }

  /** exec, sh, writeFile, powerOff, powerOn and expose, by machine name. A sandbox has them once it is applied. */
  get hosts(): Hosts {
    return this.#plain ?? new Hosts(findSandbox(this.directory, this.stateDirectory), (names) => this.#boot(names));
  }

  /** Starts any program in the project's folder, environment and network. */
  spawn(command: readonly string[], stdin?: string | null): Command {
    const line = this.#plain?.onNetwork(command) ?? command;
    const started = new Command(line, { cwd: this.directory, env: this.env, stdin });
    this.#commands.push(started);
    return started;
  }

  /** Starts Bootkeel, to be watched with `prints` and killed midway with `kill`. */
  async start(...args: readonly string[]): Promise<Command> {
    if (this.#mustFetch) await this.fetchRelease();
    if (this.warm && args[0] === "apply" && !args.some((arg) => OWN_INPUTS.includes(arg))) await this.#seed();
    return this.spawn([process.execPath, this.program, ...args]);
  }

  async bootkeel(...args: readonly string[]): Promise<RunResult> {
    return (await this.start(...args)).result;
  }

  /** Runs Bootkeel, and gives its standard output or throws. */
  async must(...args: readonly string[]): Promise<string> {
    return (await this.start(...args)).succeeds();
  }

  /** `apply --yes`, which must succeed. Gives what it printed. */
  async apply(...args: readonly string[]): Promise<RunResult> {
    const command = await this.start("apply", "--yes", ...args);
    await command.succeeds();
    return command.result;
  }

  /** Fetches the kubeconfig that kubectl uses. That happens by itself the first time. */
  async refreshKubeconfig(): Promise<void> {
    writeFileSync(join(this.directory, "kubeconfig"), await this.must("kubeconfig"), { mode: 0o600 });
  }

  /** Starts kubectl, for its exit status, its standard input or a long run such as port-forward. */
  async startKubectl(args: readonly string[], stdin?: string): Promise<Command> {
    if (!existsSync(join(this.directory, "kubeconfig"))) await this.refreshKubeconfig();
    return this.spawn([join(await condaPrograms("kubernetes-client=1.34"), "kubectl"), ...args], stdin);
  }

  /** Runs kubectl, and gives its standard output or throws. */
  async kubectl(...args: readonly string[]): Promise<string> {
    return (await this.startKubectl(args)).succeeds();
  }

  async kubectlApply(...objects: readonly JsonObject[]): Promise<string> {
    const list = JSON.stringify({ apiVersion: "v1", kind: "List", items: objects });
    return (await this.startKubectl(["apply", "-f", "-"], list)).succeeds();
  }

  /** Pins the file's release and fills the cache with it, from the test's own network. */
  async fetchRelease(): Promise<Release> {
    const loaded = await loadCluster([this.file]);
    const releases = await openReleases({ loaded, values: readUserValues(loaded), locked: false });
    const release = await releases.resolve(undefined, quietTask);
    const artifacts = releases.artifacts(release);
    await Promise.all(PROGRAM_NAMES.map((name) => artifacts.program(name, ARCH, quietTask)));
    await Promise.all(IMAGE_NAMES.map((name) => artifacts.image(name, ARCH, quietTask)));
    await releases.save();
    this.#mustFetch = false;
    return release;
  }

  /** Saves the commands' output and the hosts' journals and pod logs to a folder that stays, and says where. */
  async saveLogs(): Promise<void> {
    const directory = mkdtempSync(join(tmpdir(), "bootkeel-failure-"));
    await this.hosts.saveLogs(directory);
    if (existsSync(this.file)) copyFileSync(this.file, join(directory, "cluster.yaml"));
    const ended = this.#commands.filter(({ child }) => child.exitCode !== null);
    const transcript = ended.map(async ({ child, result }) => {
      const { code, stdout, stderr } = await result;
      return `$ ${child.spawnargs.join(" ")}\n${stderr}${stdout}[exit ${code}]\n`;
    });
    writeFileSync(join(directory, "commands.log"), (await Promise.all(transcript)).join("\n"));
    console.error(`Logs are in ${directory}`);
  }

  /** Ends the project's commands and removes its hosts, without relying on `bootkeel destroy`. */
  async destroy(): Promise<void> {
    for (const { child } of this.#commands) child.kill("SIGKILL");
    await this.hosts.destroy();
  }

  /** A file that `plan` refuses is left for `apply` to report. */
  async #seed(): Promise<void> {
    const loaded = await loadCluster([this.file]).catch(() => undefined);
    if (loaded?.cluster.platform.type !== "sandbox" || loaded.cluster.kubernetes.source !== "packages") return;
    const { sandbox } = this.hosts;
    if (declaredMachines(loaded.cluster).every(({ name }) => existsSync(diskOf(sandbox, name)))) return;
    // The command's own output leaves the steps' actions out.
    const plan = await planOf(loaded).catch(() => undefined);
    if (!plan) return;
    const releases = await openReleases({ loaded, values: readUserValues(loaded), locked: false });
    const release = await releases.resolve(plan.kubernetes, quietTask);
    updateRecord(sandbox, { stateDirectory: this.stateDirectory });
    await seedDisks(sandbox, plan, release, releases.artifacts(release));
  }

  async #boot(names: readonly string[]): Promise<void> {
    const [loaded, state] = await Promise.all([loadCluster([this.file]), StateFolder.open(this.stateDirectory)]);
    const machines = state?.record.machines.filter(({ name }) => names.includes(name)) ?? [];
    if (!state || machines.length < names.length) throw new Error(`the state does not record all of ${names}`);
    const { clusterId, directory: stateDirectory } = state;
    const context = { loaded, values: readUserValues(loaded), clusterId, stateDirectory, origin: "packages" as const };
    await platformFor(context).start(machines, quietTask);
  }
}

function withoutInternet(platform: JsonObject[string]): JsonObject[string] {
  if (!isJsonObject(platform) || platform.type !== "sandbox") return platform;
  return { ...platform, sandbox: { ...(isJsonObject(platform.sandbox) && platform.sandbox), internet: false } };
}
