import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { toYaml } from "../../src/base/yaml.ts";
import { EMULATED, LAST_LOGS } from "../harness/emulated.ts";
import { installMissing } from "../harness/global-setup.ts";
import { forTest, PlainHosts, Project } from "../harness/index.ts";
import { MOUNT_WARM, standInOs, warmDisks } from "../harness/stand-in-os.ts";
import { readyNodes } from "../harness/workload.ts";

/** The OS's own partition is too small for etcd. */
const MOUNTS = [...MOUNT_WARM, "mkdir -p -m 700 /srv/etcd", "mount --bind --mkdir /srv/etcd /var/lib/etcd"];
const WARM = toYaml({
  variant: "flatcar",
  version: "1.0.0",
  systemd: {
    units: [
      {
        name: "warm.service",
        enabled: true,
        contents: `[Unit]\nBefore=sshd.service\n[Service]\nType=oneshot\n${MOUNTS.map((line) => `ExecStart=${line}\n`).join("")}[Install]\nWantedBy=multi-user.target\n`,
      },
    ],
  },
});

// The VM runs this computer's programs, and is an x86-64 one.
test.runIf(process.arch === "x64")("apply makes a VM and a cluster on it, and destroy leaves nothing", async () => {
  expect(installMissing("qemu-img")).toBe(true);
  // QEMU's NAT starts from this network, which has no way out.
  const [os, network] = await Promise.all([standInOs(), PlainHosts.create([])]);
  const machine = { name: "c1", role: "control-plane" };
  const project = forTest(new Project({ platform: { type: "qemu" }, machines: [machine] }, network));
  const { installed } = await warmDisks(os, project, "control-plane");
  project.write({
    platform: { type: "qemu", qemu: { image: installed, accelerator: "tcg", cpus: 2, directory: "vms" } },
    ...EMULATED,
    machines: [{ ...machine, os: { name: "flatcar" }, snippets: [{ inline: WARM }] }],
  });
  const vms = join(project.directory, "vms");
  const contents = (name: string): string[] =>
    readdirSync(project.directory, { recursive: true, encoding: "utf8" })
      .filter((path) => path.endsWith(`/c1/${name}`))
      .map((path) => readFileSync(join(project.directory, path), "utf8"));
  onTestFinished(async ({ task }) => {
    if (task.result?.state === "fail") {
      const journal = await project.bootkeel("ssh", "c1", "--", `sudo sh -c '${LAST_LOGS}'`);
      console.error(`${contents("console.log").join("").slice(-1000)}\n${journal.stdout}${journal.stderr}`);
    }
    for (const pid of contents("pid")) process.kill(Number(pid), "SIGKILL");
  });

  await project.apply();
  expect(await readyNodes(project)).toEqual(["c1"]);
  expect(await project.must("kubeconfig")).toContain("https://127.0.0.1:");
  await project.must("check");
  await project.must("plan", "--exit-code");

  const pids = contents("pid").map(Number);
  expect(pids).toHaveLength(1);
  await project.must("destroy", "--yes");
  expect(readdirSync(vms)).toEqual([]);
  await expect.poll(() => existsSync(`/proc/${pids[0]}/exe`), { timeout: 30_000 }).toBe(false);
});
