import { type Family, familyOf } from "../../../net/address.ts";
import { tryParseCidr } from "../../../net/cidr.ts";
import { addressIs, type Chain, IP, type NftSet } from "./nftables.ts";
import type { IpBlock, Peer, PodFacts, Policy, PolicyPort } from "./objects.ts";
import type { PeerFinder } from "./selectors.ts";

export type Direction = "ingress" | "egress";

/** Which address of a packet is the pod's own, and which its peer's. */
export const FIELDS = { ingress: { own: "daddr", peer: "saddr" }, egress: { own: "saddr", peer: "daddr" } } as const;

const PROTOCOLS: Readonly<Record<string, string>> = { TCP: "tcp", UDP: "udp", SCTP: "sctp" };

export interface Surroundings {
  readonly families: readonly Family[];
  readonly findPeers: PeerFinder;
  /** The pods that a connection may end at, whose containers give port names their numbers. */
  readonly targets: Readonly<Record<Direction, readonly PodFacts[]>>;
}

export interface Compiler {
  /** Names the chain that accepts what the policy allows, and returns for the rest. */
  policyChain(policy: Policy, direction: Direction): string;
  /** Names a chain with these rules. */
  chain(kind: string, rules: readonly string[]): string;
  /** All that has been named so far. Whatever is asked for twice is there once. */
  readonly chains: readonly Chain[];
  readonly sets: readonly NftSet[];
}

export function compiler({ families, findPeers, targets }: Surroundings): Compiler {
  const chains: Chain[] = [];
  const sets: NftSet[] = [];
  const names = new Map<string, string>();

  function once(key: readonly unknown[], make: () => string): string {
    const id = JSON.stringify(key);
    const name = names.get(id) ?? make();
    names.set(id, name);
    return name;
  }

  function chain(kind: string, rules: readonly string[]): string {
    return once([kind, rules], () => {
      const name = `${kind}_${chains.length}`;
      chains.push({ name, rules });
      return name;
    });
  }

  /** Makes a set for each family, from elements that start with an address, and gives the stem of their names. */
  function setsOf(kind: "pods" | "named", elements: readonly string[]): string {
    const stem = `${kind}_${sets.length / families.length}_v`;
    for (const family of families) {
      const address = `ipv${family}_addr` as const;
      const key = kind === "named" ? ([address, "inet_service"] as const) : ([address] as const);
      sets.push({ name: stem + family, key, elements: elements.filter((one) => familyOf(one) === family) });
    }
    return stem;
  }

  function portMatches({ protocol = "TCP", port, endPort }: PolicyPort, direction: Direction): string[] {
    const word = PROTOCOLS[protocol];
    if (!word) return [];
    if (port === undefined) return [`meta l4proto ${word}`];
    if (typeof port === "number") return [`${word} dport ${port}${endPort && endPort > port ? `-${endPort}` : ""}`];
    const numbered = ({ ports, addresses }: PodFacts): string[] =>
      ports
        .filter((one) => one.name === port && one.protocol === protocol)
        .flatMap((one) => addresses.map((address) => `${address} . ${one.port}`));
    const stem = once(["named", direction, protocol, port], () =>
      setsOf("named", targets[direction].flatMap(numbered)),
    );
    return families.map((family) => `${IP[family]} daddr . ${word} dport @${stem}${family}`);
  }

  function blockRules({ cidr, except = [] }: IpBlock, field: "saddr" | "daddr", verdict: string): string[] {
    const [range, ...holes] = [cidr, ...except].map((text) => tryParseCidr(text)?.text);
    // The API takes spellings that programs read differently, such as 010.0.0.0/8. Those allow nothing.
    if (range === undefined || !holes.every((hole) => hole !== undefined)) return [];
    const rest = [...holes.map((hole) => `${addressIs(field, hole)} return`), verdict];
    return [`${addressIs(field, range)} ${holes.length > 0 ? `jump ${chain("except", rest)}` : verdict}`];
  }

  function peerRules(peer: Peer, namespace: string, field: "saddr" | "daddr", verdict: string): string[] {
    if (peer.ipBlock) return blockRules(peer.ipBlock, field, verdict);
    const addresses = (): string[] => findPeers(peer, namespace).flatMap((pod) => pod.addresses);
    const stem = once(["pods", peer, peer.namespaceSelector ? "" : namespace], () => setsOf("pods", addresses()));
    return families.map((family) => `${IP[family]} ${field} @${stem}${family} ${verdict}`);
  }

  function policyRules({ namespace, spec }: Policy, direction: Direction): string[] {
    const rules: readonly { from?: readonly Peer[]; to?: readonly Peer[]; ports?: readonly PolicyPort[] }[] =
      spec[direction] ?? [];
    return rules.flatMap(({ from, to, ports = [] }) => {
      const accepts = ports.flatMap((port) => portMatches(port, direction)).map((match) => `${match} accept`);
      const verdict = ports.length > 0 ? `jump ${chain("ports", accepts)}` : "accept";
      const peers = from ?? to ?? [];
      if (peers.length === 0) return [verdict];
      return peers.flatMap((peer) => peerRules(peer, namespace, FIELDS[direction].peer, verdict));
    });
  }

  return {
    policyChain: (policy, direction) =>
      once([direction, policy.namespace, policy.name], () => chain("policy", policyRules(policy, direction))),
    chain,
    chains,
    sets,
  };
}
