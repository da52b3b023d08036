import { expect, test } from "vitest";
import type { ContainerStatus, Pod } from "../../kube/types.ts";
import { clientFaults, findingsOf, layersProbed, stuckPod } from "./findings.ts";

function pod(state: ContainerStatus["state"]): Pod {
  const containerStatuses = [{ name: "client", ready: false, restartCount: 0, state }];
  return { metadata: { name: "client-w1" }, spec: { nodeName: "w1" }, status: { containerStatuses } };
}

test("a pod with no node is the scheduler's fault", () => {
  expect(stuckPod({ metadata: { name: "server-w1" }, spec: {} }, undefined).layer).toBe("scheduling");
});

test("a container that never starts is explained by the kubelet's warning", () => {
  expect(stuckPod(pod({ waiting: { reason: "ContainerCreating" } }), "no CNI plugin")).toEqual({
    layer: "containers",
    evidence: "client-w1: ContainerCreating: no CNI plugin",
  });
});

test("a failed probe names its layer and both ends, and what lies above it is not called passed", () => {
  const faults = clientFaults(pod({ terminated: { message: "failed large-payload 10.244.2.5 on w2\n" } }));
  const findings = findingsOf(faults, new Set(layersProbed(faults))).slice(3, 7);
  expect(findings).toMatchObject([
    { layer: "pod-network", result: "passed" },
    {
      layer: "large-payload",
      result: "failed",
      evidence: ["from w1 to 10.244.2.5 on w2"],
      fix: expect.stringContaining("network.mtu"),
    },
    { layer: "services", result: "skipped" },
    { layer: "dns", result: "skipped" },
  ]);
});
