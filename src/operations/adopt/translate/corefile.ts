import { canonicalAddress, splitHostPort } from "../../../net/address.ts";
import { corefileText, type Directive, parseCorefile } from "../kubeadm/corefile.ts";
import { type Findings, setting, unresolved } from "./findings.ts";
import { looksSecret } from "./secrets.ts";

const DNS = ["network", "dns"];

/** Bootkeel's Corefile has these whether or not the present one does, and they change which answers are given. */
const ALWAYS = ["kubernetes", "forward", "cache", "loop", "loadbalance"];

const lineOf = ({ words }: Directive): string => words.join(" ");

/** Each plugin's line as kubeadm writes it, and then the options that it may have. */
function usualPlugins(domain: string): Readonly<Record<string, readonly string[]>> {
  return {
    errors: ["errors"],
    health: ["health", "lameduck 5s"],
    ready: ["ready"],
    kubernetes: [
      `kubernetes ${domain} in-addr.arpa ip6.arpa`,
      ...["pods insecure", "fallthrough in-addr.arpa ip6.arpa", "ttl 30"],
    ],
    prometheus: ["prometheus :9153"],
    forward: ["forward . /etc/resolv.conf", "max_concurrent 1000"],
    cache: ["cache 30", `disable success ${domain}`, `disable denial ${domain}`],
    loop: ["loop"],
    reload: ["reload"],
    loadbalance: ["loadbalance"],
  };
}

function isUsual(plugin: Directive, domain: string): boolean {
  const [line, ...options] = usualPlugins(domain)[plugin.words[0] ?? ""] ?? [];
  return lineOf(plugin) === line && plugin.body.every((option) => options.includes(lineOf(option)));
}

/** CoreDNS fills in `{$NAME}` from its environment, so such a word gives nothing away. */
function holdsSecret({ words: [name = "", ...values], body }: Directive): boolean {
  return looksSecret(name, values.at(-1)?.replace(/^\{\$\w+\}$/, "") ?? "") || body.some(holdsSecret);
}

export function* corefileSettings(text: string, domain: string): Findings {
  const parsed = parseCorefile(text) ?? [];
  for (const block of parsed) {
    for (const { words } of block.body.filter(holdsSecret)) {
      const plugin = `The Corefile's plugin ${words[0]}, for ${lineOf(block)},`;
      yield unresolved(`${plugin} seems to hold a secret, so it was not copied into this file.`);
    }
  }
  const blocks = parsed.map((block) => ({ ...block, body: block.body.filter((plugin) => !holdsSecret(plugin)) }));
  const main = blocks.find((block) => /^(dns:\/\/)?\.(:53)?$/.test(lineOf(block)));
  if (!main) {
    yield unresolved("The Corefile has no block for .:53 that can be read. Put what it does in network.dns.");
    return;
  }
  yield* mainBlock(main.body, domain);
  const others: Directive[] = [];
  for (const block of blocks.filter((each) => each !== main)) {
    const [, zone] = /^([a-z0-9][a-z0-9.-]*?)\.?(?::53)?$/i.exec(lineOf(block)) ?? [];
    const [forward, ...rest] = block.body.filter(
      (plugin) => !isUsual(plugin, domain) || plugin.words[0] === "kubernetes",
    );
    const servers = forward && rest.length === 0 ? serversOf(forward) : undefined;
    if (zone && servers) yield setting([...DNS, "stubDomains", zone], servers);
    else if (block.body.length > 0) others.push(block);
  }
  if (others.length > 0) yield setting([...DNS, "corefile"], corefileText(others));
}

function* mainBlock(plugins: readonly Directive[], domain: string): Findings {
  const directives: Directive[] = [];
  for (const plugin of plugins.filter((each) => !isUsual(each, domain))) {
    const [name = ""] = plugin.words;
    const [servers, hosts] = [serversOf(plugin), hostsOf(plugin)];
    if (servers) yield setting([...DNS, "upstreams"], servers);
    else if (hosts) yield setting([...DNS, "hosts"], hosts);
    else if (!Object.hasOwn(usualPlugins(domain), name)) directives.push(plugin);
    else {
      const written = corefileText([plugin]).replace(/\s+/g, " ").trim();
      yield unresolved(`The Corefile has \`${written}\`, and Bootkeel writes that plugin's settings itself.`);
    }
  }
  if (directives.length > 0) yield setting([...DNS, "directives"], corefileText(directives));
  const lacking = ALWAYS.filter((name) => !plugins.some(({ words }) => words[0] === name));
  if (lacking.length > 0) yield unresolved(`The Corefile does without ${lacking.join(", ")}, and Bootkeel's does not.`);
}

/** The addresses of a `forward` that takes every name and has no options of its own. */
function serversOf({ words: [name, zone, ...servers], body }: Directive): string[] | undefined {
  const isPlain =
    name === "forward" && zone === "." && body.every((option) => lineOf(option) === "max_concurrent 1000");
  const areAddresses = servers.length > 0 && servers.every((server) => canonicalAddress(splitHostPort(server).host));
  return isPlain && areAddresses ? servers : undefined;
}

/** The records of a `hosts` that has nothing else, and passes other names on. */
function hostsOf(plugin: Directive): Record<string, string[]> | undefined {
  const records = plugin.body.filter((option) => lineOf(option) !== "fallthrough");
  if (lineOf(plugin) !== "hosts" || records.length !== plugin.body.length - 1) return undefined;
  const hosts = new Map<string, string[]>();
  for (const { words } of records) {
    const [address = "", ...names] = words;
    if (!canonicalAddress(address)) return undefined;
    for (const name of names) hosts.set(name, [...(hosts.get(name) ?? []), address]);
  }
  return Object.fromEntries(hosts);
}
