import { expect, test } from "vitest";
import type { MachineStatus } from "../../operations/status/machine.ts";
import { plain } from "../display/style.ts";
import { statusText } from "./status.ts";

function controller(name: string, cordoned: boolean, notAfter: string): MachineStatus {
  return {
    name,
    role: "control-plane",
    address: "192.168.100.101",
    node: { ready: true, cordoned, kubelet: "v1.34.10" },
    apiServerVersion: "v1.34.10",
    components: [{ name: "etcd" }, { name: "kubelet", problem: "it is not running" }],
    certificate: { path: "/etc/kubernetes/pki/apiserver.crt", notAfter },
  };
}

test("the status fits 80 columns, and gives the earliest end of any certificate", () => {
  const member = { id: "8e9e05c52164694d", name: "control-1", peerURL: "", healthy: true, version: "3.5.16" };
  const text = statusText(
    {
      cluster: "prod",
      healthy: false,
      machines: [
        controller("control-1", false, "2036-01-01T00:00:00Z"),
        controller("control-2", true, "2027-05-06T00:00:00Z"),
      ],
      etcd: [{ ...member, role: "leader", dbBytes: 2 ** 30 }],
      problems: ["control-2: kubelet: it is not running. Once that is mended, `bootkeel apply` starts it again."],
      warnings: [],
    },
    plain,
    80,
  );
  expect(text).toBe(`\
MACHINE    ROLE           ADDRESS          NODE      KUBELET   API       HEALTHY
control-1  control-plane  192.168.100.101  Ready     v1.34.10  v1.34.10  1 of 2
control-2  control-plane  192.168.100.101  Cordoned  v1.34.10  v1.34.10  1 of 2

ETCD MEMBER  ID                ROLE    HEALTH   VERSION  SIZE
control-1    8e9e05c52164694d  leader  healthy  3.5.16   1024.0 MiB

First certificate to expire: 2027-05-06 (apiserver.crt)

Cluster prod has 1 problem:
  control-2: kubelet: it is not running. Once that is mended, \`bootkeel apply\`
    starts it again.`);
  expect(text.split("\n").filter((line) => line.length > 80)).toEqual([]);
});

test("a kubelet's certificate, which ends first in a new cluster, is said to renew itself", () => {
  const certificate = { path: "/var/lib/kubelet/pki/kubelet-client-current.pem", notAfter: "2028-01-01T00:00:00Z" };
  const machines = [{ ...controller("c1", false, ""), certificate }];
  const text = statusText({ cluster: "prod", healthy: true, machines, etcd: [], problems: [], warnings: [] }, plain);
  expect(text).toContain("2028-01-01 (a kubelet's, which renews itself)");
});
