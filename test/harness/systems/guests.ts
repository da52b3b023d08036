import { expect, onTestFinished } from "vitest";
import type { JsonObject } from "../../../src/base/json.ts";
import { mergeJson } from "../../../src/base/merge.ts";
import { INSTALL_MANIFEST_PATH } from "../../../src/engine/machine/install-manifest.ts";
import { eventually } from "../command.ts";
import { EMULATED, LAST_LOGS } from "../emulated.ts";
import type { Project } from "../project.ts";
import { Vm, type VmOptions } from "../vm.ts";
import { PROBE_IMAGE } from "../workload.ts";
import { BOOLEANS, SEEDS, SELINUX_GUEST, withSeeds } from "./guest-disks.ts";
import type { Rows, System } from "./system.ts";

const PATIENCE_SECONDS = 600;

/** After a reboot, nothing is scheduled or kept until the old leases have run out. */
const SHORTER_LEASE = {
  flags: {
    "leader-elect-lease-duration": "60s",
    "leader-elect-renew-deadline": "50s",
    "leader-elect-retry-period": "5s",
  },
};
const SETTINGS = mergeJson(EMULATED, { components: { controllerManager: SHORTER_LEASE, scheduler: SHORTER_LEASE } });

const ADD_SWAP = `fallocate -l 32M /swapfile; chmod 600 /swapfile; mkswap -q /swapfile
  echo '/swapfile none swap defaults 0 0' >>/etc/fstab; systemctl daemon-reload; systemctl start swapfile.swap`;
/** A container's first process ignores SIGTERM, and a reboot would wait 90 s for it. */
const STOP_SOONER = "echo DefaultTimeoutStopSec=10 >>/etc/systemd/system.conf";
const SWAP_IN_USE = "tail -n +2 /proc/swaps | cut -d ' ' -f 1";

/** With no auditd, the journal has them. */
const DENIALS = "journalctl -o cat _TRANSPORT=audit + _TRANSPORT=kernel | grep -iE 'denied|SELINUX_ERR' || true";

const EVIDENCE = `systemctl --failed; ps -eo label,pid,time,comm | grep -v kernel_t
  { ${DENIALS}; } | sed -E 's/^audit[^)]*.: //; s/ (pid|ino)=[0-9]+|socket:[^"]+//g' | sort | uniq -c
  journalctl --no-pager -n 40 -u 'bootkeel*'; ${LAST_LOGS}`;

/** As a first `apply` leaves them, with their lines in the install manifest, so that `destroy` must remove them. */
const SEED = `mv ${SEEDS}/opt/bootkeel /opt; mv ${SEEDS}/containerd /var/lib
  mkdir /opt/bootkeel/bin /var/lib/bootkeel; ln -s /opt/bootkeel/containerd/*/bin/ctr /opt/bootkeel/bin
  printf '%s\\n' 'version 1' 'tree /opt/bootkeel' 'tree /var/lib/containerd' >${INSTALL_MANIFEST_PATH}`;

/** A machine with a kernel of its own, and with swap on. */
async function guest(options: VmOptions): Promise<System> {
  const vm = await Vm.start(await withSeeds(options));
  return {
    network: vm.network,
    names: ["vm"],
    cluster: { ...SETTINGS, ...vm.cluster },
    patienceSeconds: PATIENCE_SECONDS,
    ownFiles: new RegExp(`^(${SEEDS}|/var/lib/systemd/random-seed|(/var)?/tmp/systemd-private-|/swapfile)`),
    sh: (_, script) => vm.sh(script),
    reboot: () => vm.reboot(),
    seed: async () => void (await vm.sh(SEED)),
    async beforeInstall() {
      // The last to be registered runs first, so the project has yet to remove the network.
      onTestFinished(async ({ task }) => {
        if (task.result?.state === "fail") {
          const { stdout, stderr } = await vm.spawn(EVIDENCE).result;
          console.error(`${vm.console.slice(-2000)}\n${stdout}${stderr}`);
        }
        await vm.destroy();
      }, 120_000);
      await vm.sh(`${STOP_SOONER}; ${ADD_SWAP}`);
    },
  };
}

async function labelOf(project: Project, deployment: string): Promise<string> {
  const label = await project.kubectl("exec", `deployment/${deployment}`, "--", "cat", "/proc/self/attr/current");
  return label.replace(/[\0\n]+$/, "");
}

async function appArmor(): Promise<System> {
  const system = await guest({ packages: ["apparmor"] });
  return {
    ...system,
    async afterCheck(project) {
      expect(await labelOf(project, "client")).toBe("cri-containerd.apparmor.d (enforce)");
      expect(await system.sh("vm", SWAP_IN_USE)).toBe("");
      expect(await system.sh("vm", DENIALS)).toBe("");
    },
    async afterDestroy() {
      expect(await system.sh("vm", SWAP_IN_USE)).toBe("/swapfile\n");
    },
  };
}

/** Root's own, and readable by all, so that nothing but SELinux keeps a pod from it. */
const HOST_FILE = "/var/lib/host-file";

/** Each start adds a line to its local volume. kube-system admits host paths. */
function tenantObjects(image: string): JsonObject[] {
  const metadata = { name: "tenant", namespace: "kube-system" };
  const claim = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Mi" } } };
  const container = {
    name: "tenant",
    image,
    command: ["sh", "-ec", "echo started >>/data/log; exec sleep 100000"],
    volumeMounts: ["data", "host-file"].map((name) => ({ name, mountPath: `/${name}` })),
  };
  const volumes = [
    { name: "data", persistentVolumeClaim: { claimName: "tenant" } },
    { name: "host-file", hostPath: { path: HOST_FILE, type: "File" } },
  ];
  return [
    { apiVersion: "v1", kind: "PersistentVolumeClaim", metadata, spec: claim },
    { apiVersion: "v1", kind: "Pod", metadata, spec: { containers: [container], volumes } },
  ];
}

/** Denials to pods and Bootkeel's programs, or of what is theirs. The rest are between Debian's own programs. */
const OURS = /scontext=\S*:(container|spc|dockerd|initrc)_t|tcontext=\S*:object_r:(container|kube)|bootkeel|kubelet/;

async function seLinux(): Promise<System> {
  const system = await guest(SELINUX_GUEST);
  const sh = (script: string): Promise<string> => system.sh("vm", script);
  let boots = 0;
  return {
    ...system,
    cluster: { ...system.cluster, machineDefaults: { swap: "keep" }, addons: { storage: true } },
    // Volumes outlive a cluster.
    ownFiles: new RegExp(`${system.ownFiles?.source}|^/var/lib/bootkeel-volumes/`),
    async beforeInstall(project) {
      await system.beforeInstall?.(project);
      await sh(`echo host >${HOST_FILE}; setsebool ${BOOLEANS.map((name) => `${name}=0`).join(" ")}`);
      const { stdout, stderr } = await project.bootkeel("plan");
      expect(stdout + stderr).toContain("SELinux will not confine its pods");
      expect(stdout + stderr).toContain("setsebool -P allow_execmem on");
      await sh(`setsebool ${BOOLEANS.map((name) => `${name}=1`).join(" ")}`);
    },
    async seed() {
      await system.seed?.();
      // As if containerd had made them.
      await sh("chcon -Rh -t container_var_lib_t /var/lib/containerd");
    },
    async afterInstall(project) {
      await project.kubectlApply(...tenantObjects((await sh(PROBE_IMAGE)).trim()));
    },
    async afterCheck(project) {
      expect(await sh(`getenforce; ${SWAP_IN_USE}`)).toBe("Enforcing\n/swapfile\n");
      const [client, web] = await Promise.all([labelOf(project, "client"), labelOf(project, "web")]);
      for (const label of [client, web]) expect(label).toMatch(/^system_u:system_r:container_t:s0:c\d+,c\d+$/);
      expect(client).not.toBe(web);

      const read = ["exec", "-n", "kube-system", "tenant", "--", "sh", "-c", "cat /data/log /host-file 2>&1 || :"];
      const seen = await eventually(() => project.kubectl(...read), PATIENCE_SECONDS);
      expect(seen).toMatch(new RegExp(`^(started\n){${++boots},}cat: can't open '/host-file': Permission denied\n$`));
      await eventually(() => project.must("plan", "--exit-code"));
    },
    async afterDestroy() {
      const denials = (await sh(DENIALS))
        .split("\n")
        .filter((line) => /tclass=\w*(file|dir) /.test(line) && OURS.test(line));
      const isAskedFor = (line: string): boolean => line.includes('name="host-file"');
      expect.soft(denials.filter(isAskedFor)).not.toEqual([]);
      expect.soft(denials.filter((line) => !isAskedFor(line))).toEqual([]);
    },
  };
}

/** The rows that QEMU emulates. They run this computer's programs, and are x86-64 machines. */
export const GUEST_ROWS: Rows =
  process.arch === "x64" ? { "AppArmor with swap on": appArmor, "SELinux enforcing": seLinux } : {};
