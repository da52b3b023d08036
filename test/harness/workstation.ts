import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import type { JsonObject } from "../../src/base/json.ts";
import { quoteAll } from "../../src/base/shell.ts";
import { Project } from "./project.ts";
import { bundle, repositoryFile } from "./scratch.ts";
import { sandboxInside, Vm, type VmOptions } from "./vm.ts";
import { warmTreeScript } from "./warm-tree.ts";

/** Holds a controller's `opt/bootkeel` and `containerd`. */
export const WARM = "/srv/warm";
/** Where the cluster file is. */
export const HOME = "/home/admin";

/** With libpam-systemd each login is a session in the user's slice, which ends with its command. */
const PACKAGES = ["libpam-systemd", "slirp4netns", "mmdebstrap", "docker.io"];

const KERNEL_FAULT =
  /\bBUG\b|WARNING:|Oops|Call Trace|Kernel panic|lockup|blocked for more|detected stall|unregister_netdevice|refcount_t|[Oo]ut of memory|segfault|general protection/;

/** Counters, and what the kernel tunes by itself. */
const MOVING =
  /^(fs\.(dentry-state|file-nr|inode-nr|inode-state|aio-nr|quota\.\w+)|kernel\.(ns_last_pid|pty\.nr|random\.(uuid|entropy_avail))|net\.netfilter\.nf_conntrack_count) =/;
const SETTINGS = `sysctl -a 2>/dev/null
  grep -rs '' /sys/module/*/parameters /sys/kernel/mm/transparent_hugepage/enabled /sys/class/tty/tty0/active | sed 's/:/ = /'`;

/** What a cluster could leave behind, apart from settings. The user's own session comes and goes. */
const TRACES = `{ grep -v ' /run/\\(user\\|credentials\\)/' /proc/mounts; ip -br link; ip route; nft --stateless list ruleset
  find /sys/fs/cgroup /run -maxdepth 4 '(' -name '*bootkeel*' -o -name 'docker-*.scope' -o -name 'kubepods*' ')' -prune
  systemctl list-units --all --plain --no-legend '*bootkeel*'
  lsns --noheadings --type pid --output command; pgrep -l 'slirp4netns|socat|ssh$' || true
  find ${HOME}/.local/share/bootkeel ${HOME}/.bootkeel -mindepth 1 -type f ! -name .gitignore | head
  find ${HOME} -path '*/.cache/bootkeel/sandbox/*' -prune -o ! -user admin -print | head; } 2>/dev/null`;

/** A VM that stands for a user's own computer: Bootkeel runs inside it, as the sudo user `admin`. */
export class Workstation {
  readonly vm: Vm;

  private constructor(vm: Vm) {
    this.vm = vm;
  }

  /** For the running test. Docker is installed, and does not run. `evidence` is a script to run after a failure. */
  static async start(cluster: JsonObject, evidence: string, options: VmOptions = {}): Promise<Workstation> {
    const { suite, kernelArguments = [] } = options;
    const project = new Project({ machines: [{ name: "c1", role: "control-plane" }] });
    const prepare = `${await sandboxInside("admin")}
      ${await warmTreeScript(project, "control-plane", `.${WARM}`)}
      chroot . chown -R admin: ${HOME}/.ssh; chroot . usermod --append --groups docker admin
      chroot . systemctl --quiet disable docker.service docker.socket containerd.service`;
    const vm = await Vm.start({
      suite,
      // Before Debian 13, the engine's package has the client too.
      packages: suite === "bookworm" ? PACKAGES : [...PACKAGES, "docker-cli"],
      prepare,
      kernelArguments: ["loglevel=7", ...kernelArguments],
      ownTime: true,
    });
    onTestFinished(async ({ task }) => {
      if (task.result?.state === "fail") {
        console.error(vm.console.slice(-3000));
        const { stdout, stderr } = await vm.spawn("timeout 60 sh -s", `journalctl -n 60 --no-pager\n${evidence}`)
          .result;
        console.error(stdout + stderr);
      }
      await vm.destroy();
    });

    project.write(cluster);
    bundle("test/harness/platform-driver.ts", join(project.directory, "driver.mjs"));
    const folders = ["-C", repositoryFile(""), "dist", "package.json", "-C", project.directory, "."];
    const archive = execFileSync("tar", ["-cz", ...folders], { maxBuffer: 2 ** 26 });
    await vm.sh("base64 -d | tar -xz --no-overwrite-dir", archive.toString("base64"), "admin");
    return new Workstation(vm);
  }

  /** Runs Bootkeel, and gives its standard output or throws. */
  must(...args: readonly string[]): Promise<string> {
    return this.vm.sh(`node dist/bootkeel.js ${quoteAll(args)}`, "", "admin");
  }

  /** Drives the platform with no Kubernetes, and gives each action's result. */
  async drive(...actions: readonly string[]): Promise<unknown[]> {
    const printed = await this.vm.sh(`node driver.mjs cluster.yaml id ${quoteAll(actions)}`, "", "admin");
    return printed
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
  }

  /** The kernel's settings by name. A module that is loaded brings more. */
  async settings(): Promise<Record<string, string>> {
    const lines = (await this.vm.sh(SETTINGS)).split("\n").filter((line) => line && !MOVING.test(line));
    return Object.fromEntries(lines.map((line) => line.split(" = ", 2)));
  }

  traces(): Promise<string> {
    return this.vm.sh(TRACES);
  }

  /** The lines of the console and of the kernel's log that tell of a fault, and all that it logs as an error. */
  async kernelFaults(): Promise<string[]> {
    const [log, errors] = await Promise.all([
      this.vm.sh("dmesg"),
      this.vm.sh("dmesg --kernel --level=emerg,alert,crit,err"),
    ]);
    const faults = `${this.vm.console}\n${log}`.split("\n").filter((line) => KERNEL_FAULT.test(line));
    return [...faults, ...errors.split("\n").filter(Boolean)];
  }
}
