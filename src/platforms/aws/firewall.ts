import { familyOf } from "../../net/address.ts";
import type { Block } from "../cloud/stack.ts";
import type { Site } from "./network.ts";

type Group = keyof Site["firewall"];

/** Each rule is a resource of its own, which leaves alone those that the controller manager adds. */
export function declareRules({ stack, model, firewall }: Site): void {
  // Named for what they admit, since AWS refuses a second rule that admits the same.
  const declared = new Set<string>();
  const rule = (way: "ingress" | "egress", to: Group, traffic: Traffic, peer: string): void => {
    const name = [to, ...Object.values(traffic), peer].join("_");
    if (declared.has(`${way} ${name}`)) return;
    declared.add(`${way} ${name}`);
    const other: Block = peer.includes("/")
      ? { [`cidr_ipv${familyOf(peer)}`]: peer }
      : { referenced_security_group_id: firewall[peer as Group].id };
    stack.resource(`aws_vpc_security_group_${way}_rule`, name, {
      security_group_id: firewall[to].id,
      ...traffic,
      ...other,
    });
  };

  for (const { to, protocol, ports: [first, last] = [-1, -1], from } of model.rules) {
    const peers = from.kind === "balancer" ? ["balancer"] : from.kind === "tiers" ? from.tiers : from.ranges;
    for (const peer of peers) rule("ingress", to, between(protocol, first, last), peer);
  }
  for (const { ports, clients, targets } of model.balancers) {
    for (const traffic of ports.map((port) => between("tcp", port, port))) {
      for (const range of clients) rule("ingress", "balancer", traffic, range);
      rule("egress", "balancer", traffic, targets);
    }
  }
  for (const tier of model.tiers) {
    rule("egress", tier, { ip_protocol: "-1" }, "0.0.0.0/0");
    if (model.settings.network.ipv6) rule("egress", tier, { ip_protocol: "-1" }, "::/0");
  }
}

type Traffic = { readonly ip_protocol: string; readonly from_port?: number; readonly to_port?: number };

function between(protocol: string, first: number, last: number): Traffic {
  return { ip_protocol: protocol, from_port: first, to_port: last };
}
