import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { quoteAll } from "../../src/base/shell.ts";
import { computerSettings } from "../harness/computer.ts";
import { QUICK_FAULTS } from "../harness/faults/rows/nodes.ts";
import { runFault } from "../harness/faults/runner.ts";
import { eventually, forSuite, Project } from "../harness/index.ts";
import { BUILT_COMMAND } from "../harness/offline-command.ts";
import { expectLogsAndPortForward, expectTraffic, probeImage, readyNodes, startWorkload } from "../harness/workload.ts";

const cluster = { machines: [{ name: "c1", role: "control-plane" }] };
const project = forSuite(new Project(cluster));
// From blank hosts, so that programs and images are really uploaded.
project.warm = false;
const PKI = "/etc/kubernetes/pki";
const ETCDCTL = `/opt/bootkeel/bin/etcdctl --endpoints https://127.0.0.1:2379 --cacert ${PKI}/etcd/ca.crt --command-timeout 2s`;

const outside = (script: string) => execFileSync("sh", ["-c", script], { encoding: "utf8" });
const lines = (script: string) => outside(script).split("\n").filter(Boolean);
const namespacesInUse = () => lines("readlink /proc/[0-9]*/ns/net /proc/[0-9]*/ns/pid 2> /dev/null | sort -u");
const before = computerSettings();

async function containerIds(): Promise<Record<string, string>> {
  const list = "/opt/bootkeel/bin/ctr -n k8s.io";
  const script = `for id in $(${list} tasks ls | awk '$3 == "RUNNING" { print $1 }'); do
    echo "$id $(${list} containers info $id | sed -n 's/.*"io.kubernetes.container.name": "\\(.*\\)".*/\\1/p')"; done
    for unit in kubelet containerd bootkeel-agent; do echo "$(systemctl show --value -p InvocationID $unit) $unit"; done`;
  const rows = (await project.hosts.sh("c1", script)).split("\n").map((line) => line.split(" "));
  return Object.fromEntries(rows.filter(([, name]) => name).map(([id, name]) => [name, id]));
}

describe("one machine", () => {
  test("an apply that is killed midway finishes when it is run again", async () => {
    const first = await project.start("apply", "--yes", "--json");
    await first.prints(/"type":"started","id":"api:c1"/);
    await first.kill();
    await project.apply();
    expect(await readyNodes(project)).toEqual(["c1"]);
  });

  test("its controller runs pods, which reach each other by name; logs, exec and port-forward work", async () => {
    await startWorkload(project, "c1", "c1");
    await expectTraffic(project);
    await expectLogsAndPortForward(project);
  });

  test("a second apply changes nothing and restarts nothing", async () => {
    const ids = await containerIds();
    const state = readFileSync(join(project.stateDirectory, "state.json"), "utf8");
    expect((await project.bootkeel("plan", "--exit-code")).code).toBe(0);
    expect(JSON.parse((await project.apply("--json")).stdout)).toMatchObject({ changed: false });
    expect(Object.keys(ids)).toEqual(expect.arrayContaining(["etcd", "kube-apiserver", "web", "kubelet"]));
    expect(await containerIds()).toEqual(ids);
    expect(readFileSync(join(project.stateDirectory, "state.json"), "utf8")).toBe(state);
  });

  test("every pod outlives a restart of containerd", async () => {
    const tasks = () => project.hosts.sh("c1", "/opt/bootkeel/bin/ctr -n k8s.io tasks ls -q | sort");
    const running = await tasks();
    await project.hosts.sh("c1", "systemctl restart containerd");
    expect(running.split("\n").length).toBeGreaterThan(10);
    expect(await tasks()).toBe(running);
  });

  test("apply repairs a hand-edited manifest and a deleted DaemonSet, and every other container stays", async () => {
    const manifest = "/etc/kubernetes/manifests/kube-scheduler.yaml";
    const rendered = await project.hosts.sh("c1", `cat ${manifest}`);
    const ids = await containerIds();
    await project.hosts.writeFile("c1", manifest, rendered.replace("--profiling=false", "--profiling=true"));
    await project.kubectl("delete", "daemonset", "kube-proxy", "-n", "kube-system");
    await eventually(() => project.hosts.sh("c1", "pgrep -f '[k]ube-scheduler.*--profiling=true'"));

    const plan = await project.must("plan");
    expect(plan).toContain("kube-scheduler.yaml changed by hand");
    expect(plan).toContain("DaemonSet kube-system/kube-proxy");
    await project.apply();

    expect(await project.hosts.sh("c1", `cat ${manifest}`)).toBe(rendered);
    await project.hosts.sh("c1", "pgrep -f '[k]ube-scheduler.*--profiling=false'");
    const now = await containerIds();
    const changed = Object.keys(ids).filter((name) => now[name] !== ids[name]);
    expect(changed.sort()).toEqual(["kube-proxy", "kube-scheduler"]);
    expect(Object.keys(now).sort()).toEqual(Object.keys(ids).sort());
  });

  test.each(QUICK_FAULTS)("fault: $name", (fault) => runFault(project, cluster, fault));

  test("logs shows a pod's log and a unit's", async () => {
    expect(await project.must("logs", "etcd", "--lines", "1000")).toContain("ready to serve client requests");
    expect(await project.must("logs", "kubelet", "c1", "--lines", "1")).toMatch(/^.*kubelet.*\n$/);
  });

  test("a Secret read straight from etcd is ciphertext", async () => {
    await project.kubectl("create", "secret", "generic", "marker", "--from-literal=word=swordfish");
    const client = `--cert ${PKI}/etcd/healthcheck-client.crt --key ${PKI}/etcd/healthcheck-client.key`;
    const stored = await project.hosts.sh("c1", `${ETCDCTL} ${client} get /registry/secrets/default/marker`);
    expect(stored).toContain("k8s:enc:");
    expect(stored).not.toContain("swordfish");
  });

  test("etcd refuses a Kubernetes client certificate", async () => {
    const client = `--cert ${PKI}/installer.crt --key ${PKI}/installer.key`;
    const result = await project.hosts.exec("c1", `${ETCDCTL} ${client} get /registry/secrets/default/marker`);
    expect(result.code).not.toBe(0);
    expect(result.stdout).toBe("");
    const rejections = "grep -h 'rejected connection' /var/log/pods/*etcd*/*/*.log";
    expect(await project.hosts.sh("c1", rejections)).toMatch(/unknown authority|provide a certificate/);
  });

  test("anonymous requests get nothing but health", async () => {
    const status = (url: string) => project.hosts.sh("c1", `curl -sk -o /dev/null -w '%{http_code}' ${url}`);
    for (const path of ["healthz", "livez", "readyz"])
      expect(await status(`https://127.0.0.1:6443/${path}`)).toBe("200");
    for (const path of ["", "version", "api", "metrics", "api/v1/namespaces/kube-public/configmaps"]) {
      expect(await status(`https://127.0.0.1:6443/${path}`)).toBe("401");
    }
    expect(await status("https://127.0.0.1:10250/pods")).toBe("401");
  });

  test("a privileged pod in default is refused", async () => {
    const image = await probeImage(project, "c1");
    await expect(project.kubectl("run", "root", `--image=${image}`, "--privileged")).rejects.toThrow(
      /violates PodSecurity "baseline/,
    );
  });

  test("pods are confined and leave room for the system, and a Service cannot take an outside address", async () => {
    const status = await project.kubectl("exec", "deployment/web", "--", "cat", "/proc/1/status");
    expect(status).toMatch(/^Seccomp:\s+2$/m);
    const limits = await project.hosts.sh("c1", "find /sys/fs/cgroup/ -path '*-pod*.slice/pids.max' -exec cat {} +");
    expect(limits.split("\n")).toContain("4096");
    const { capacity, allocatable } = JSON.parse(await project.kubectl("get", "node", "c1", "-o", "json")).status;
    expect(Number.parseInt(capacity.memory, 10) - Number.parseInt(allocatable.memory, 10)).toBeGreaterThan(256 * 1024);
    expect(allocatable.cpu).toMatch(/^\d+m$/);
    await expect(
      project.kubectl("expose", "deployment/web", "--name=outside", "--port=80", "--external-ip=198.51.100.7"),
    ).rejects.toThrow(/external IPs is denied/);
  });

  test("the state folder holds no private key in the clear", async () => {
    const caKey = (await project.hosts.sh("c1", `cat ${PKI}/ca.key`)).split("\n")[1] ?? "";
    const files = readdirSync(project.stateDirectory, { recursive: true, withFileTypes: true }).filter((e) =>
      e.isFile(),
    );
    expect(files.map(({ name }) => name)).toContain("state.json");
    for (const file of files) {
      const text = readFileSync(join(file.parentPath, file.name), "utf8");
      expect(text).not.toMatch(/PRIVATE KEY|AGE-SECRET-KEY/);
      expect(text).not.toContain(caKey);
    }
  });

  test("ssh runs a command on the machine, and gives its exit status", async () => {
    expect(await project.must("ssh", "c1", "--", "hostname")).toBe("c1\n");
    expect((await project.bootkeel("ssh", "c1", "--", "false")).code).toBe(1);
  });

  test("a change to the Service range is refused", async () => {
    project.write({ ...cluster, network: { serviceCIDR: "10.112.0.0/16" } });
    const refused = await project.bootkeel("apply", "--yes");
    project.write(cluster);
    expect(refused.code).toBe(2);
    expect(refused.stderr).toContain("network.serviceCIDR cannot change");
  });

  test("a restore that is answered with no changes nothing", async () => {
    await project.must("backup", "create", "--out", "test.backup");
    await project.kubectl("create", "configmap", "after-the-backup");
    const containers = await containerIds();
    const line = quoteAll([process.execPath, BUILT_COMMAND, "backup", "restore", "test.backup"]);
    const restore = project.spawn(["script", "-qec", line, "/dev/null"], null);
    await restore.prints(/Restore it\?/);
    restore.child.stdin.write("n\r");
    expect(await restore.result).toMatchObject({ code: 1, stdout: expect.stringContaining("no machine was changed") });
    await project.kubectl("get", "configmap", "after-the-backup");
    expect(await containerIds()).toEqual(containers);
  });

  test("destroy leaves no process, mount, link, namespace or cgroup, and no kernel setting changed", async () => {
    const { id, directory, runtime } = project.hosts.sandbox;
    project.write({ ...cluster, deletionProtection: true });
    expect((await project.bootkeel("destroy", "--yes")).stderr).toContain("deletionProtection");
    project.write(cluster);
    const namespaces = [
      ...(await project.hosts.sh("c1", "readlink /proc/[0-9]*/ns/net /proc/[0-9]*/ns/pid || true")).split("\n"),
      (await project.spawn(project.hosts.onNetwork(["readlink", "/proc/self/ns/net"])).succeeds()).trim(),
    ];
    const remains = () => ({
      processes: namespacesInUse().filter((namespace) => namespaces.includes(namespace)),
      mounts: lines("cat /proc/self/mountinfo").filter((line) => line.includes(id)),
      cgroups: lines(`find /sys/fs/cgroup -type d -name '*${id}*' -prune 2> /dev/null || true`),
    });
    for (const found of Object.values(remains())) expect(found).not.toEqual([]);
    await project.must("destroy", "--yes");
    expect(remains()).toEqual({ processes: [], mounts: [], cgroups: [] });
    expect(computerSettings()).toEqual(before);
    expect(existsSync(runtime)).toBe(false);
    expect(existsSync(directory)).toBe(false);
    expect(existsSync(project.stateDirectory)).toBe(false);
  });
});
