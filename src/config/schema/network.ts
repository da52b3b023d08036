import { canonicalAddress } from "../../net/address.ts";
import { tryParseCidr } from "../../net/cidr.ts";
import { addonOptions } from "./addon-parts.ts";
import { addressRange, dnsName, oneOrTwo, readHostAndPort, url } from "./addresses.ts";
import { dictionary, freeForm, mapping, words } from "./collections.ts";
import { certificates, orReference, withoutLogin } from "./common.ts";
import { choice, form, text, wholeNumber, yesOrNo } from "./scalars.ts";

/** With no rule against link-local addresses, where clouds have their name servers. */
const nameServer = form(
  "a name server's address",
  "Write an IP address with or without a port, such as 192.0.2.53.",
  (written) => readHostAndPort(written, canonicalAddress),
);

// CoreDNS takes no more.
const nameServers = words(nameServer).refine(
  ({ length }) => length >= 1 && length <= 15,
  "takes from 1 to 15 name servers",
);

const dns = mapping({
  upstreams: nameServers.optional().describe("Name servers for all other names, in place of the machine's own."),
  stubDomains: dictionary(dnsName, nameServers).optional().describe("By domain, the name servers that answer for it."),
  hosts: dictionary(dnsName, words(form("an IP address", "Write one such as 192.0.2.80.", canonicalAddress)))
    .optional()
    .describe("By name, its address or addresses."),
  directives: text.optional().describe("Corefile text for inside the main server block, such as `log` or `rewrite`."),
  corefile: text.optional().describe("Corefile text for after Bootkeel's own: further server blocks."),
});

export const network = mapping({
  provider: choice(["builtin", "flannel", "calico", "cilium", "none"])
    .prefault("builtin")
    .describe("The pod network. With `none`, nodes are not Ready until you install one."),
  podCIDR: oneOrTwo(addressRange)
    .optional()
    .describe(
      "The range that pods take addresses from; a list of two, primary family first, for dual stack. " +
        "The default is 10.244.0.0/16, or fd00:10:244::/56 where serviceCIDR is IPv6.",
    ),
  serviceCIDR: oneOrTwo(addressRange)
    .optional()
    .describe(
      "The range that Services take addresses from, in the same families and order as podCIDR. " +
        "The default is 10.96.0.0/12 for IPv4 and fd00:10:96::/112 for IPv6.",
    ),
  clusterDomain: dnsName.prefault("cluster.local").describe("The DNS domain of Services and pods."),
  dns: dns.optional().describe("How pods resolve names outside the cluster."),
  nodePrefix: mapping({
    ipv4: wholeNumber(8, 28).prefault(24).describe("The prefix length of each node's IPv4 pod range."),
    ipv6: wholeNumber(32, 124).prefault(64).describe("The prefix length of each node's IPv6 pod range."),
  })
    .prefault({})
    .describe("The size of each node's share of podCIDR."),
  encapsulation: choice(["auto", "vxlan", "none"])
    .prefault("auto")
    .describe("How pod traffic crosses between nodes. `auto`: plain routes on a shared link, and VXLAN otherwise."),
  mtu: wholeNumber(576, 65535).optional().describe("The pods' MTU. Left out, it is worked out from the machines."),
  kubeProxyReplacement: yesOrNo
    .optional()
    .describe("With `cilium` or `none`: the pod network serves Services, and kube-proxy is left out."),
  values: freeForm.optional().describe("Cilium only: more values for its chart."),
  patches: addonOptions.patches.unwrap().optional().describe("Changes to the objects of flannel, Calico or Cilium."),
});

const proxyUrl = orReference(url("http", "https", "socks5"));

const noProxyEntry = form(
  "a host, a .domain, an address range or *",
  "Write one to an item, such as [.corp.example.test, 192.0.2.0/24].",
  (written) => {
    if (written === "*") return written;
    const [, dot = "", rest = ""] = /^(\*?\.)?(.*)$/s.exec(written) ?? [];
    const host = readHostAndPort(rest);
    return tryParseCidr(written)?.text ?? (host === undefined ? undefined : dot + host);
  },
);

export const proxy = mapping({
  http: proxyUrl.optional().describe("The proxy's URL for HTTP. One that holds a password belongs in a secret."),
  https: proxyUrl.optional().describe("The proxy's URL for HTTPS."),
  noProxy: words(noProxyEntry).prefault([]).describe("What to reach directly, besides the cluster's own addresses."),
});

const mirrorUrl = withoutLogin(url("https", "http"), "Give the URL alone, and put the login in pullSecret.");

export const registries = dictionary(
  form(
    "a registry's host",
    "Write the host alone, such as registry.k8s.io or host:5000, or _default for all others.",
    (written) => (["_default", "*"].includes(written) ? "_default" : readHostAndPort(written)),
  ),
  mapping({
    mirrors: words(mirrorUrl).prefault([]).describe("URLs tried in order before the registry itself."),
    ca: certificates.optional().describe("A CA that the registry and its mirrors are checked against."),
  }),
);
