import { expect, vi } from "vitest";
import type { Project } from "./project.ts";

/**
 * Cuts these machines' power at once, turns them on, and waits until the cluster has itself seen that they are back.
 * An answer from the API proves little: it still holds each status from before the cut. Pods return under new
 * addresses, and their Services follow only once a controller manager has waited out the old leader's lease.
 */
export async function recoverFromPowerCut(project: Project, names: readonly string[]): Promise<void> {
  await project.hosts.powerOff(...names);
  const cut = Date.now();
  await project.hosts.powerOn(...names);
  await vi.waitFor(() => expectSeenSince(project, names, cut), { timeout: 180_000, interval: 1000 });
}

async function expectSeenSince(project: Project, names: readonly string[], cut: number): Promise<void> {
  const listed = await project.kubectl("get", "nodes,pods,endpointslices", "-A", "-ojson", "--request-timeout=10s");
  const { items } = JSON.parse(listed);
  const all = (wanted: string) => items.filter(({ kind }) => kind === wanted);
  const ready = ({ status }) => status.conditions.find(({ type, status }) => type === "Ready" && status === "True");

  const reported = all("Node").filter((node) => Date.parse(ready(node)?.lastHeartbeatTime) > cut);
  expect(reported.map(({ metadata }) => metadata.name)).toEqual(expect.arrayContaining([...names]));

  const endpoints = all("EndpointSlice").flatMap((slice) => slice.endpoints ?? []);
  for (const { targetRef, addresses, conditions } of endpoints.filter(({ nodeName }) => names.includes(nodeName))) {
    const { status } = all("Pod").find(({ metadata }) => metadata.uid === targetRef.uid);
    const fresh = status.containerStatuses.every(({ state }) => Date.parse(state.running?.startedAt) > cut);
    expect(fresh && ready({ status }) && conditions.ready, `${targetRef.name} serves again`).toBe(true);
    expect(status.podIPs, `the endpoint of ${targetRef.name}`).toContainEqual({ ip: addresses[0] });
  }
}
