import { readdirSync, readFileSync } from "node:fs";
import { tried } from "../../base/errors.ts";

/** The containers that have a process, by their pod's uid. Each pod's sandbox is among them. */
export type Containers = ReadonlyMap<string, readonly string[]>;

/** Reads the kernel's view, which needs neither the API nor the kubelet and cannot be out of date. */
export function runningContainers(): Containers {
  const pods = new Map<string, string[]>();
  for (const pid of readdirSync("/proc").filter((name) => /^\d+$/.test(name))) {
    const place = placeOf(pid);
    const known = (place && pods.get(place.pod)) ?? [];
    if (place && !known.includes(place.container)) pods.set(place.pod, [...known, place.container].sort());
  }
  return pods;
}

/** Undefined too for one that has just ended. */
export function placeOf(pid: string): ReturnType<typeof parseCgroup> {
  return tried(() => parseCgroup(readFileSync(`/proc/${pid}/cgroup`, "latin1")));
}

/** The kubelet names a pod's cgroup after its uid, and containerd names a container's after its id. */
export function parseCgroup(text: string): { readonly pod: string; readonly container: string } | undefined {
  const [, pod, container] = /\bpod([0-9a-f_-]{32,36})\b[^\n]*\b([0-9a-f]{64})\b/.exec(text) ?? [];
  return pod && container ? { pod: pod.replaceAll("_", "-"), container } : undefined;
}
