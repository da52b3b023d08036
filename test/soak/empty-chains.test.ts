import { expect, test } from "vitest";
import { eventually, forTest, Project } from "../harness/index.ts";

const CALL = "timeout 3 bash -c 'exec 3<>/dev/tcp/10.96.0.1/443'";
const RULES = "nft list table ip kube-proxy";

test("a Service whose endpoint's chain a restarted kube-proxy left empty works again with no command", async () => {
  const project = forTest(new Project({ machines: [{ name: "c1", role: "control-plane" }] }));
  await project.apply();
  const onC1 = (script: string) => project.hosts.sh("c1", script);
  const [chain] = (await onC1(RULES)).match(/endpoint-\w+-default\/kubernetes\S+/) ?? [];

  // As when the endpoint went before kube-proxy's restart, and came back during it.
  await onC1(`systemctl stop bootkeel-agent; nft flush chain ip kube-proxy ${chain}; kill $(pidof kube-proxy)`);
  await eventually(() => onC1("cat /var/log/pods/*/kube-proxy/1.log | grep -q 'Caches are synced.*endpoint slice'"));
  await project.kubectl("create", "service", "clusterip", "later", "--tcp=80", "--clusterip=10.96.7.7");
  await eventually(async () => expect(await onC1(RULES)).toContain("10.96.7.7"));
  await expect(onC1(CALL)).rejects.toThrow();

  await onC1("systemctl start bootkeel-agent");
  await eventually(() => onC1(CALL));
  await project.kubectl("delete", "service", "later");
  await project.must("check");
  expect(await onC1(RULES)).not.toContain("set-aside");
  expect((await onC1("journalctl -u bootkeel-agent")).match(/has left chains empty/g)).toHaveLength(1);
});
