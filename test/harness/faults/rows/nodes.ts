import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import type { JsonObject } from "../../../../src/base/json.ts";
import { eventually } from "../../command.ts";
import { deadWebhook } from "../../drains.ts";
import type { Project } from "../../project.ts";
import { webObjects } from "../../workload.ts";
import type { Fault } from "../fault.ts";
import { statusOf } from "../runner.ts";

const RUNTIME_PID = "systemctl show --value -p MainPID containerd";
const UPTIME = "systemctl show --value -p InvocationID containerd kubelet; sha256sum /etc/containerd/config.toml";
const MISSING_IMAGE = "registry.example.test/missing:1";

/** Only the machine can tell that the file is missing. containerd then runs without its CRI plugin. */
const CRI_KILLER = runcWith({ base_runtime_spec: "/etc/containerd/missing-spec.json" });

/** What a row notes before its fault, to compare with after it. */
let before = "";

/** Few enough seconds each for every run of the cluster tests. */
export const QUICK_FAULTS: readonly Fault[] = [
  {
    name: "CoreDNS is scaled to zero",
    machines: ["c1"],
    inject: (project) => project.kubectl("-n", "kube-system", "scale", "deployment/coredns", "--replicas=0"),
    status: /Deployment kube-system\/coredns is scaled to zero/,
  },
  {
    name: "a setting kills the only machine's CRI",
    machines: ["c1"],
    change: CRI_KILLER,
    refusal:
      /without its CRI plugin[\s\S]*missing-spec\.json[\s\S]*machineDefaults\.containerd[\s\S]*back on its previous/,
  },
  {
    name: "a setting leaves CRI up, but lets no pod start",
    machines: ["c1"],
    change: runcWith({ options: { BinaryName: "/usr/bin/missing-runtime" } }),
    refusal:
      /can no longer start a pod[\s\S]*missing-runtime[\s\S]*machineDefaults\.containerd[\s\S]*back on its previous/,
  },
  {
    name: "a dead webhook keeps kube-proxy off a node",
    machines: ["c1"],
    async inject(project) {
      await project.kubectlApply(deadWebhook(["pods"]));
      await eventually(() =>
        expect(project.kubectl("run", "x", "--image=x", "--dry-run=server")).rejects.toThrow("webhook"),
      );
      await project.kubectl("-n", "kube-system", "delete", "pod", "-l", "k8s-app=kube-proxy");
    },
    status: /c1: kube-proxy has 0 of \d pods ready.*failed calling webhook "dead.example.test"/,
    change: { rollout: { patience: "5s" } },
    refusal: /^(?![\s\S]*raise rollout)[\s\S]*dead\.example\.test/,
    remedy: (project) => project.kubectl("delete", "validatingwebhookconfiguration", "dead"),
  },
];

function runcWith(runc: JsonObject): JsonObject {
  const config = { plugins: { "io.containerd.grpc.v1.cri": { containerd: { runtimes: { runc } } } } };
  return { machineDefaults: { containerd: { config } } };
}

const pinsOf = (project: Project): string => join(project.stateDirectory, "known_hosts");
const stateOf = (project: Project): string => join(project.stateDirectory, "state.json");

export const FAULTS: readonly Fault[] = [
  ...QUICK_FAULTS,
  {
    name: "a setting ends the kubelet after it has passed its health check",
    machines: ["c1"],
    change: { machineDefaults: { kubelet: { config: { cpuManagerPolicy: "static" } } } },
    refusal: /kubelet exited[\s\S]*checkpoint[\s\S]*machineDefaults\.kubelet[\s\S]*back on its previous/,
  },
  {
    name: "a sysctl breaks cluster DNS",
    machines: ["c1"],
    change: {
      machineDefaults: { sysctls: { "net.netfilter.nf_conntrack_udp_timeout": "0" } },
      rollout: { patience: "3s" },
    },
    refusal: /cluster DNS does not answer[\s\S]*machineDefaults\.sysctls[\s\S]*back on its previous/,
  },
  {
    name: "containerd is stopped",
    machines: ["c1"],
    inject: ({ hosts }) => hosts.sh("c1", "systemctl stop containerd"),
    status: /c1: containerd: it is not running/,
  },
  {
    name: "containerd is frozen",
    machines: ["c1"],
    async inject({ hosts }) {
      before = await hosts.sh("c1", "pidof etcd");
      await hosts.sh("c1", `kill -STOP $(${RUNTIME_PID})`);
    },
    heals: ({ hosts }) => hosts.sh("c1", "/opt/bootkeel/bin/ctr --connect-timeout 2s version"),
    verify: async ({ hosts }) => expect(await hosts.sh("c1", "pidof etcd")).toBe(before),
  },
  {
    name: "containerd is frozen, and the agent is down",
    machines: ["c1"],
    inject: ({ hosts }) => hosts.sh("c1", `systemctl stop bootkeel-agent; kill -STOP $(${RUNTIME_PID})`),
    status: /c1: containerd: it does not answer over CRI/,
  },
  {
    name: "sshd forbids forwarding, and .bashrc prints a banner",
    machines: ["c1"],
    inject: ({ hosts }) =>
      hosts.sh(
        "c1",
        `touch /root/.bashrc; cp /root/.bashrc /run/bashrc; { echo 'echo hello'; cat /run/bashrc; } > /root/.bashrc
        echo 'DisableForwarding yes' > /etc/ssh/sshd_config.d/10-hard.conf; systemctl reload ssh`,
      ),
    heals: async (project) =>
      expect(await statusOf(project)).toMatchObject({ problems: [], etcd: [{ healthy: true }] }),
    remedy: ({ hosts }) =>
      hosts.sh("c1", "cp /run/bashrc /root/.bashrc; rm /etc/ssh/sshd_config.d/10-hard.conf; systemctl reload ssh"),
  },
  {
    name: "known_hosts is overwritten",
    machines: ["c1"],
    async inject(project) {
      before = readFileSync(pinsOf(project), "utf8");
      writeFileSync(pinsOf(project), Buffer.alloc(300, "ff00a7", "hex"));
    },
    status: /c1: the pinned host keys are damaged at .*known_hosts:1/,
    refusal: /known_hosts:1[\s\S]*version control/,
    remedy: async (project) => writeFileSync(pinsOf(project), before),
  },
  {
    name: "the state file is cut short",
    machines: ["c1"],
    async inject(project) {
      before = readFileSync(stateOf(project), "utf8");
      writeFileSync(stateOf(project), before.slice(0, 500));
    },
    refusal: /state\.json[\s\S]*the state file[\s\S]*version control/,
    remedy: async (project) => writeFileSync(stateOf(project), before),
  },
  {
    name: "a user's own workload is broken",
    machines: ["c1"],
    inject: (project) => project.kubectlApply(...webObjects("broken", MISSING_IMAGE)),
    heals: async (project) => expect((await statusOf(project)).problems).toEqual([]),
    verify: (project) => project.kubectl("delete", "deployment/broken", "service/broken"),
  },
  {
    name: "an addon's image cannot be pulled",
    machines: ["c1"],
    change: {
      rollout: { patience: "10s" },
      addons: { custom: { web: { objects: webObjects("shop", MISSING_IMAGE) } } },
    },
    // No progress was made, so more patience is not the advice.
    refusal: /^(?![\s\S]*raise rollout)[\s\S]*addon web[\s\S]*missing:1/,
    async remedy(project) {
      expect((await statusOf(project)).problems.join("\n")).toMatch(/addon web: shop has 0 of 1 pods ready.*missing:1/);
    },
  },
  {
    name: "an API service is dead",
    machines: ["c1"],
    inject: (project) =>
      project.kubectlApply({
        apiVersion: "apiregistration.k8s.io/v1",
        kind: "APIService",
        metadata: { name: "v1.dead.example.test" },
        spec: {
          group: "dead.example.test",
          version: "v1",
          groupPriorityMinimum: 100,
          versionPriority: 100,
          service: { namespace: "default", name: "gone" },
        },
      }),
    status: /the API service v1.dead.example.test is not available \(ServiceNotFound\)/,
    change: { rollout: { patience: "5s" } },
    refusal: /kubectl delete apiservice v1.dead.example.test/,
    remedy: (project) => project.kubectl("delete", "apiservice", "v1.dead.example.test"),
  },
  {
    name: "the API server is down, and its log is wanted",
    machines: ["c1"],
    async inject(project) {
      const follower = await project.start("logs", "kube-apiserver", "c1", "--follow", "--lines", "1");
      await follower.prints(/\n/);
      await project.hosts.sh("c1", "kill -TERM $(pidof kube-apiserver)");
      await follower.prints(/Shutting down/);
      // No sooner: the kubelet's own signal would be the second, on which the server exits without a word.
      await project.hosts.sh("c1", "rm /etc/kubernetes/manifests/kube-apiserver.yaml");
      await follower.kill("SIGINT");
      await eventually(() => project.hosts.sh("c1", "! pidof tail"), 10);
      await eventually(() => project.hosts.sh("c1", "! pidof kube-apiserver"), 60);
      expect(await project.must("logs", "etcd")).toMatch(/^c1 {2}\{"level"/);
    },
    status: /c1: kube-apiserver: it is not running/,
  },
  {
    name: "a setting kills the CRI, and stops at the first machine",
    machines: ["c1", "w1"],
    async inject({ hosts }) {
      before = await hosts.sh("w1", UPTIME);
    },
    change: CRI_KILLER,
    refusal: /containerd on c1 is back on its previous configuration, and the roll stopped there/,
    verify: async ({ hosts }) => expect(await hosts.sh("w1", UPTIME)).toBe(before),
  },
  {
    name: "a worker logs in and then hangs",
    machines: ["c1", "w1"],
    async inject({ hosts }) {
      await hosts.sh("w1", "touch /run/hang; echo 'while [ -e /run/hang ]; do sleep 1; done' > /etc/ssh/sshrc");
      await hosts.sh("c1", "systemctl stop bootkeel-agent");
    },
    status: /w1: it takes a login, but it started no command in 20 s/,
    refusal: /w1 did not answer/,
    async remedy({ hosts }) {
      await hosts.sh("w1", "rm /run/hang /etc/ssh/sshrc");
      await hosts.sh("c1", "systemctl is-active bootkeel-agent");
    },
  },
  {
    name: "a worker's kubelet restarts and cannot report, while its Node is still Ready",
    machines: ["c1", "w1"],
    async inject(project) {
      await project.hosts.sh(
        "w1",
        `nft 'add table inet fault; add chain inet fault out { type filter hook output priority -10; }'
        nft add rule inet fault out tcp dport 6443 reject with tcp reset; systemctl restart kubelet`,
      );
      // The very first look, long before the Node turns NotReady.
      expect((await statusOf(project)).problems.join("\n")).toMatch(/w1: .*kubelet/);
    },
    change: { rollout: { patience: "5s" } },
    refusal: /kubelet of w1|w1 is not reporting/,
    remedy: ({ hosts }) => hosts.sh("w1", "nft delete table inet fault"),
  },
  {
    name: "a worker's Node is deleted",
    machines: ["c1", "w1"],
    async inject(project) {
      // A kubelet registers once, after it starts. One that has yet to would make the Node again.
      const log = "journalctl _SYSTEMD_INVOCATION_ID=$(systemctl show --value -p InvocationID kubelet)";
      await eventually(() => project.hosts.sh("w1", `${log} | grep -q 'Successfully registered node'`), 30);
      await project.kubectl("delete", "node", "w1");
    },
    status: /w1: its Node is not Ready: there is none/,
  },
  {
    name: "a worker's kubelet loses its certificates",
    machines: ["c1", "w1"],
    inject: ({ hosts }) =>
      hosts.sh("w1", "rm -r /var/lib/kubelet/pki /etc/kubernetes/pki/kubelet-client.*; systemctl restart kubelet"),
    status: /w1: .*kubelet/,
  },
];
