import { canonicalAddress, familyOf } from "../../net/address.ts";
import { addressBits } from "../../net/cidr.ts";
import { ROUTE_PROTOCOL } from "../../render/paths.ts";
import type { Exec } from "../system.ts";
import { type Layout, type Link, TUNNEL_DEVICES, type Tunnel } from "./layout.ts";

/** What `ip -json address` says of a device. */
interface Device {
  readonly ifname: string;
  readonly flags: readonly string[];
  readonly address?: string;
  readonly mtu: number;
  readonly addr_info: readonly { readonly local: string; readonly prefixlen: number; readonly scope: string }[];
}

export async function observeKernel(exec: Exec): Promise<{ readonly links: readonly Link[]; readonly layout: Layout }> {
  const read = async <T>(program: string, words: string): Promise<T[]> =>
    JSON.parse((await exec([program, "-json", ...words.split(" ")])).trim() || "[]");

  // Never with -details: Ubuntu 24.04's ip then crashes, or breaks its JSON, on the VXLAN links of newer kernels.
  const devices = await read<Device>("ip", "address show");
  const tunnels = devices.filter(({ ifname }) => Object.values<string>(TUNNEL_DEVICES).includes(ifname)).map(tunnelOf);

  const routes: Layout["routes"][number][] = [];
  for (const family of ["-4", "-6"]) {
    const found = await read<Record<"dst" | "gateway" | "dev", string>>(
      "ip",
      `${family} route show proto ${ROUTE_PROTOCOL}`,
    );
    routes.push(...found.map(({ dst, gateway, dev }) => ({ range: rangeOf(dst), gateway, device: dev })));
  }

  const neighbours: Layout["neighbours"][number][] = [];
  const forwards: Layout["forwards"][number][] = [];
  for (const { device } of tunnels) {
    const known = await read<Record<"dst" | "lladdr", string>>("ip", `neighbour show dev ${device} nud permanent`);
    neighbours.push(...known.map(({ dst, lladdr }) => ({ address: dst, mac: lladdr, device })));
    const entries = await read<{ mac: string; dst?: string }>("bridge", `fdb show dev ${device}`);
    forwards.push(...entries.flatMap(({ mac, dst }) => (dst ? [{ mac, remote: dst, device }] : [])));
  }

  const links = devices.flatMap(({ ifname, addr_info }) =>
    addr_info.map(({ local, prefixlen }) => ({
      device: ifname,
      address: canonicalAddress(local) ?? local,
      prefix: prefixlen,
    })),
  );
  return { links, layout: { tunnels, routes, neighbours, forwards } };
}

function tunnelOf({ ifname, flags, address = "", mtu, addr_info }: Device): Tunnel {
  // Counting a device that is down as having no addresses gets it made anew.
  const usable = flags.includes("UP") ? addr_info.filter(({ scope }) => scope === "global") : [];
  return {
    device: ifname,
    mac: address,
    mtu,
    addresses: usable.map((a) => a.local),
  };
}

/** `ip` leaves out the length of a route to one address. */
function rangeOf(destination: string): string {
  return canonicalAddress(destination) ? `${destination}/${addressBits(familyOf(destination))}` : destination;
}
