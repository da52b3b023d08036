import { expect } from "vitest";
import type { Hosts } from "./hosts.ts";

/** Every path with its type, mode, owner and link target, and a checksum of every file that is not the distribution's. Backups stay. */
const FILES = String.raw`list() {
    find / \( -path /proc -o -path /sys -o -path /dev -o -path /run -o -path /var/log -o -path /var/backups/bootkeel \
      -o -path '*/tmp/systemd-private-*' \) -prune -o "$@"
  }
  list -type d -printf '%p/ %m %u\n' -o -printf '%p %y %m %u %s %l\n'
  list -path /usr -prune -o -type f -exec sha256sum {} +`;

export async function filesOn(hosts: Pick<Hosts, "sh">, name: string): Promise<string[]> {
  return (await hosts.sh(name, FILES)).split("\n").sort();
}

/** The host has the files that `filesOn` gave before, and runs nothing of a cluster's. What is its own is passed over. */
export async function expectNothingLeft(
  hosts: Pick<Hosts, "sh">,
  name: string,
  before: readonly string[],
  { ownFiles, ownProcesses }: { ownFiles?: RegExp; ownProcesses?: RegExp } = {},
): Promise<void> {
  const after = await filesOn(hosts, name);
  const [had, has] = [new Set(before), new Set(after)];
  const counts = (line: string): boolean => !ownFiles?.test(line.slice(line.indexOf("/")));
  expect({
    added: after.filter((line) => !had.has(line) && counts(line)),
    lost: before.filter((line) => !has.has(line) && counts(line)),
  }).toEqual({ added: [], lost: [] });
  const processes = (await hosts.sh(name, "ps -ewwo comm,args"))
    .split("\n")
    .filter((line) => !ownProcesses?.test(line));
  expect(processes.filter((line) => /^\S*(kube|containerd|etcd|coredns|haproxy|pause)/.test(line))).toEqual([]);
}
