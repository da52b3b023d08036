import { expect, test } from "vitest";
import { forTest, PlainHosts, Project } from "../harness/index.ts";
import { readyNodes } from "../harness/workload.ts";

test("a restore that moves a running cluster wipes the old machine only once the new one is fit", async () => {
  const hosts = await PlainHosts.create(["old", "new"]);
  const on = (name: string) => ({ machines: [hosts.machine(name, "control-plane")] });
  const project = forTest(new Project(on("old"), hosts));
  await project.apply();
  await project.kubectl("create", "configmap", "kept");
  await project.must("backup", "create", "--out", "move.backup");
  const restore = ["backup", "restore", "move.backup", "--yes", "--allow-remove", "old"];

  project.write(on("new"));
  await hosts.sh("new", "mkdir -p /var/lib/etcd/member/wal; echo theirs > /var/lib/etcd/member/wal/0.wal");
  expect(await project.bootkeel(...restore)).toMatchObject({ stderr: expect.stringContaining("/var/lib/etcd") });
  expect(await readyNodes(project)).toEqual(["old"]);

  await hosts.sh("new", "rm -r /var/lib/etcd/member");
  await hosts.sh("old", "touch /var/lib/etcd/mine");
  await project.must(...restore);
  await project.refreshKubeconfig();
  expect(await readyNodes(project)).toEqual(["new"]);
  await project.kubectl("get", "configmap", "kept");
  expect(await hosts.sh("old", "test ! -e /var/lib/bootkeel; ls -A /var/lib/etcd")).toBe("mine\n");
});
