import type { Peer, PolicyPort, PolicySpec, Selector } from "../../../src/agent/network/policy/objects.ts";
import type { NodeName } from "./cast.ts";

/** Pairs are IPv4, then IPv6. */
export interface Places {
  readonly outside: readonly string[];
  readonly podRanges: Readonly<Record<NodeName, readonly string[]>>;
}

export interface Case {
  readonly name: string;
  readonly policies: readonly (readonly [namespace: string, spec: PolicySpec])[];
  /**
   * What Kubernetes' documentation says should happen, as changes to a matrix in which all is open. A line is `-` to
   * close or `+` to open, sources, `>`, destinations, and perhaps ports or a family. Later lines win.
   */
  readonly expected: readonly string[];
}

const ALL: Selector = {};
const app = (name: string): Selector => ({ matchLabels: { app: name } });
const tier = (name: string): Selector => ({ matchLabels: { tier: name } });
const team = (name: string): Selector => ({ matchLabels: { team: name } });
const where = (key: string, operator: string, ...values: string[]): Selector => ({
  matchExpressions: [{ key, operator, values }],
});
const pods = (podSelector: Selector): Peer => ({ podSelector });
const spaces = (namespaceSelector: Selector): Peer => ({ namespaceSelector });
const block = (cidr: string, ...except: string[]): Peer => ({ ipBlock: { cidr, except } });
const from = (...peers: Peer[]) => ({ from: peers });
const to = (...peers: Peer[]) => ({ to: peers });
const on = (...ports: PolicyPort[]) => ({ ports });

function ingress(podSelector: Selector, ...rules: NonNullable<PolicySpec["ingress"]>): PolicySpec {
  return { podSelector, policyTypes: ["Ingress"], ingress: rules };
}

function egress(podSelector: Selector, ...rules: NonNullable<PolicySpec["egress"]>): PolicySpec {
  return { podSelector, policyTypes: ["Egress"], egress: rules };
}

function inShop(name: string, specs: PolicySpec | PolicySpec[], ...expected: string[]): Case {
  return { name, policies: [specs].flat().map((spec) => ["shop", spec]), expected };
}

/** One policy for what reaches shop/db, and the cells that stay open. */
function intoDb(name: string, rules: NonNullable<PolicySpec["ingress"]>, ...open: string[]): Case {
  return inShop(name, ingress(app("db"), ...rules), "- * > shop/db", ...open.map((line) => `+ ${line}`));
}

/** One policy for what leaves shop/web, and the cells that stay open. */
function fromWeb(name: string, rules: NonNullable<PolicySpec["egress"]>, ...open: string[]): Case {
  return inShop(name, egress(app("web"), ...rules), "- shop/web > *", ...open.map((line) => `+ ${line}`));
}

const DEFAULTS: readonly Case[] = [
  inShop("no policy", []),
  inShop("deny all ingress", ingress(ALL), "- * > shop/*"),
  inShop("allow all ingress", ingress(ALL, {})),
  inShop("deny all egress", egress(ALL), "- shop/* > *"),
  inShop("allow all egress", egress(ALL, {})),
  inShop("deny both ways", { podSelector: ALL, policyTypes: ["Ingress", "Egress"] }, "- * > shop/*", "- shop/* > *"),
  inShop("allow all wins over deny all", [ingress(ALL), ingress(ALL, {}), egress(ALL), egress(ALL, {})]),
  inShop("a policy that selects no pod", ingress(app("job"))),
  inShop("no policyTypes means ingress", { podSelector: app("api") }, "- * > shop/api"),
  inShop(
    "no policyTypes with egress rules means both",
    { podSelector: app("api"), egress: [to(pods(app("db")))] },
    "- * > shop/api",
    "- shop/api > *",
    "+ shop/api > shop/db",
  ),
  inShop("rules of a type that is not listed count for nothing", [{ ...egress(app("db"), {}), ingress: [on({})] }]),
  inShop("a policy selects pods by expression", ingress(where("app", "In", "web", "api")), "- * > shop/web,shop/api"),
];

const SELECTORS: readonly Case[] = [
  intoDb("from a pod on the same node", [from(pods(app("web")))], "shop/web > shop/db"),
  intoDb("from a pod on the other node", [from(pods(app("api")))], "shop/api > shop/db"),
  intoDb("from its whole namespace", [from(pods(ALL))], "shop/* > shop/db"),
  intoDb("from every namespace, which leaves the outside out", [from(spaces(ALL))], "*/* > shop/db"),
  intoDb("from an empty list, which is everyone", [from()], "* > shop/db"),
  intoDb("from namespaces by label", [from(spaces(team("infra")))], "ops/*,lab/* > shop/db"),
  intoDb(
    "from a namespace by name",
    [from(spaces({ matchLabels: { "kubernetes.io/metadata.name": "lab" } }))],
    "lab/* > shop/db",
  ),
  intoDb(
    "both selectors in one peer must match",
    [from({ ...spaces(team("infra")), ...pods(app("web")) })],
    "ops/web,lab/web > shop/db",
  ),
  intoDb(
    "either of two peers may match",
    [from(spaces(team("infra")), pods(app("web")))],
    "ops/*,lab/*,shop/web > shop/db",
  ),
  intoDb(
    "from a label in any namespace",
    [from({ ...spaces(ALL), ...pods(tier("front")) })],
    "shop/web,ops/web > shop/db",
  ),
  intoDb("all labels must match", [from(spaces({ matchLabels: { team: "infra", env: "prod" } }))], "ops/* > shop/db"),
  intoDb(
    "NotIn takes pods that lack the label",
    [from({ ...spaces(ALL), ...pods(where("tier", "NotIn", "front")) })],
    "shop/api,ops/job,lab/web > shop/db",
  ),
  intoDb("Exists", [from(spaces(where("env", "Exists")))], "shop/*,ops/* > shop/db"),
  intoDb("DoesNotExist", [from(spaces(where("env", "DoesNotExist")))], "lab/* > shop/db"),
  intoDb(
    "labels and expressions must both match",
    [from({ ...spaces(ALL), ...pods({ ...app("web"), ...where("tier", "DoesNotExist") }) })],
    "lab/web > shop/db",
  ),
  intoDb("a peer that matches nobody", [from(pods(app("job")))]),
  fromWeb("to pods by label", [to(pods(tier("back")))], "shop/web > shop/api,shop/db"),
  fromWeb("to namespaces by expression", [to(spaces(where("team", "In", "infra")))], "shop/web > ops/*,lab/*"),
  fromWeb("to a label in any namespace", [to({ ...spaces(ALL), ...pods(app("web")) })], "shop/web > */web"),
];

const PORTS: readonly Case[] = [
  intoDb("a port is TCP unless it says otherwise", [on({ port: 80 })], "* > shop/db tcp80"),
  intoDb("a UDP port", [on({ port: 80, protocol: "UDP" })], "* > shop/db udp80"),
  intoDb("an SCTP port opens neither TCP nor UDP", [on({ port: 80, protocol: "SCTP" })]),
  intoDb("a protocol with no port", [on({ protocol: "TCP" })], "* > shop/db tcp80,tcp81"),
  intoDb("two ports", [on({ port: 81 }, { port: 80, protocol: "UDP" })], "* > shop/db tcp81,udp80"),
  intoDb("a range holds its last port", [on({ port: 70, endPort: 80 })], "* > shop/db tcp80"),
  intoDb("ranges may overlap", [on({ port: 81, endPort: 9000 }, { port: 81, endPort: 81 })], "* > shop/db tcp81"),
  intoDb("a Service's own port does not count", [on({ port: 8080 })]),
  intoDb(
    "peers and ports go together within a rule",
    [
      { ...from(pods(app("web"))), ...on({ port: 80 }) },
      { ...from(pods(app("api"))), ...on({ port: 81 }) },
    ],
    "shop/web > shop/db tcp80",
    "shop/api > shop/db tcp81",
  ),
  inShop(
    "a named port is each pod's own number",
    ingress(ALL, on({ port: "http" })),
    "- * > shop/*",
    "+ * > shop/web tcp80",
    "+ * > shop/api tcp81",
  ),
  intoDb("a named UDP port", [on({ port: "sync", protocol: "UDP" })], "* > shop/db udp80"),
  intoDb("a named port of another protocol", [on({ port: "sync" })]),
  fromWeb("to a port anywhere", [on({ port: 80, protocol: "UDP" })], "shop/web > * udp80"),
  fromWeb(
    "to a range of ports",
    [{ ...to(spaces(ALL)), ...on({ port: 80, endPort: 81 }) }],
    "shop/web > */* tcp80,tcp81",
  ),
  fromWeb("to a named port anywhere", [on({ port: "http" })], "shop/web > shop/api tcp81", "shop/web > ops/web tcp80"),
  fromWeb("to a named port of some pods", [{ ...to(pods(ALL)), ...on({ port: "http" }) }], "shop/web > shop/api tcp81"),
];

const TOGETHER: readonly Case[] = [
  inShop(
    "policies add up",
    [ingress(ALL, from(pods(app("web")))), ingress(app("db"), from(spaces(team("infra"))))],
    "- * > shop/*",
    "+ shop/web > shop/*",
    "+ ops/*,lab/* > shop/db",
  ),
  inShop(
    "the sender's policy and the receiver's must both allow it",
    [egress(app("web"), on({ protocol: "TCP" })), ingress(tier("back"), on({ port: 81 }, { protocol: "UDP" }))],
    "- shop/web > * udp80",
    "- * > shop/api,shop/db tcp80",
  ),
  {
    name: "the same selector means other pods in another namespace",
    policies: ["shop", "ops"].map((namespace) => [namespace, ingress(ALL, from(pods(app("web"))))]),
    expected: ["- * > shop/*,ops/*", "+ shop/web > shop/*", "+ ops/web > ops/*"],
  },
];

function blocks({ outside: [out4, out6], podRanges: { n1, n2 } }: Places): Case[] {
  const [one4, one6] = [`${out4}/32`, `${out6}/128`];
  const allBut = (four: string, six: string): Peer[] => [block("0.0.0.0/0", four), block("::/0", six)];
  return [
    intoDb("from one outside address", [from(block(one4), block(one6))], "out > shop/db"),
    intoDb("an IPv4 block opens no IPv6", [from(block("0.0.0.0/0"))], "* > shop/db v4"),
    intoDb("from everywhere but the outside", [from(...allBut(one4, one6))], "*/* > shop/db"),
    intoDb(
      "an exception holds only for its own block",
      [from(...allBut(one4, one6), block(one6))],
      "*/* > shop/db",
      "out > shop/db v6",
    ),
    fromWeb("to an outside address and port", [{ ...to(block(one4)), ...on({ port: 81 }) }], "shop/web > out tcp81 v4"),
    fromWeb("an IPv6 block opens no IPv4", [to(block("::/0"))], "shop/web > * v6"),
    fromWeb(
      "to everywhere but the pods",
      [to(block("0.0.0.0/0", `${n1[0]}`, `${n2[0]}`), block("::/0", `${n1[1]}`, `${n2[1]}`))],
      "shop/web > out",
    ),
    inShop(
      "a block, a namespace and a pod may come in, and only the block may be called",
      {
        podSelector: app("db"),
        policyTypes: ["Ingress", "Egress"],
        ingress: [
          {
            ...from(block(one4), spaces({ matchLabels: { env: "prod", team: "infra" } }), pods(tier("front"))),
            ...on({ port: 80 }),
          },
        ],
        egress: [{ ...to(block(one4), block(one6)), ...on({ port: 81 }) }],
      },
      "- * > shop/db",
      "- shop/db > *",
      "+ ops/*,shop/web > shop/db tcp80",
      "+ out > shop/db tcp80 v4",
      "+ shop/db > out tcp81",
    ),
  ];
}

export function cases(places: Places): Case[] {
  return [...DEFAULTS, ...SELECTORS, ...PORTS, ...TOGETHER, ...blocks(places)];
}
