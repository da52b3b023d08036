import { lookup } from "node:dns/promises";
import { constants, readFileSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { BootkeelError, messageOf } from "../../base/errors.ts";
import { mayAccess } from "../../base/files.ts";
import { poll } from "../../base/poll.ts";
import { whyNodeNotReady } from "../../engine/actions/nodes.ts";
import { hasJoined, type Node } from "../../kube/types.ts";
import { canonicalAddress, splitHostPort } from "../../net/address.ts";
import type { Setup } from "../../render/join/setup.ts";
import { KUBELET_SEED, PATHS } from "../../render/paths.ts";
import { BALANCER_URL } from "../../render/ports.ts";
import { connectAs } from "../connect.ts";

const LOOK_EVERY_MS = 1000;

type OnWait = (reason: string) => void;

/** Each with its interface. */
export function ownAddresses(): Map<string, string> {
  const entries = Object.entries(networkInterfaces()).flatMap(([device, addresses = []]) =>
    addresses.flatMap(({ address, internal }) =>
      internal ? [] : [[canonicalAddress(address) ?? "", device] as const],
    ),
  );
  return new Map(entries);
}

/** What `apply` would have observed, and render needs. */
export function factsQuery(address: string): string {
  const own = ownAddresses();
  const device = own.get(address);
  if (device === undefined) {
    throw new BootkeelError("boot.wrong-address", `this machine lacks its address ${address}`, {
      evidence: [`it has ${[...own.keys()].join(", ") || "none"}`],
      fix: "Give it that address by DHCP or a snippet, or correct the cluster file.",
    });
  }
  const mtu = readFileSync(`/sys/class/net/${device.replace(/:.*/, "")}/mtu`, "utf8").trim();
  const sharesKernel = !mayAccess("/proc/sys/fs/inotify/max_user_watches", constants.W_OK);
  return `?mtu=${mtu}&sharesKernel=${sharesKernel}`;
}

/** Nobody is there to be told of a failure, so it never gives up. */
function until(lacking: () => Promise<string | undefined>, onLack: OnWait): Promise<void> {
  return poll(() => lacking().catch(messageOf), {
    everyMs: LOOK_EVERY_MS,
    onLack,
  });
}

/** Machines reach each other by address. The only names that a control plane needs are an external etcd's. */
export async function awaitDns({ cluster, control }: Setup, onWait: OnWait): Promise<void> {
  for (const url of (control && cluster.etcd.external?.endpoints) ?? []) {
    await until(() => lookup(splitHostPort(new URL(url).host).host).then(() => undefined), onWait);
  }
}

/** Asks as the kubelet, which is all that a worker can do. */
export async function awaitOwnNode({ cluster, config }: Setup, onWait: OnWait): Promise<void> {
  const { name } = config.machine;
  const done = new AbortController();
  const client = await connectAs(KUBELET_SEED, { server: BALANCER_URL, ca: PATHS.ca }, done.signal);
  await until(async () => {
    const node = await client.get<Node>(`/api/v1/nodes/${name}`);
    return whyNodeNotReady(name, hasJoined(node) ? node : undefined, cluster.network.provider !== "none");
  }, onWait);
  done.abort();
}
