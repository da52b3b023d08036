import { existsSync, readFileSync } from "node:fs";

export function hasCgroupV2(): boolean {
  return existsSync("/sys/fs/cgroup/cgroup.controllers");
}

/** On v2, systemd owns the tree and must be asked for a part of it. */
export function systemdOwnsCgroups(): boolean {
  return hasCgroupV2() && existsSync("/run/systemd/system");
}

/** The innermost slice of the system's manager, from the text of /proc/self/cgroup. */
export function enclosingSlice(cgroups: string): string {
  return /^0::(?:\/([^/\n]+\.slice))+/m.exec(cgroups)?.[1] ?? "system.slice";
}

/**
 * A relative path puts the cgroup beneath the caller's. On v2 a cgroup with processes can have no children with
 * limits, so there it lies beside the caller's, within the same slice and its limits.
 */
export function cgroupsPath(name: string): string {
  if (!systemdOwnsCgroups()) return `bootkeel-${name}`;
  return `${enclosingSlice(readFileSync("/proc/self/cgroup", "utf8"))}:bootkeel:${name}`;
}
