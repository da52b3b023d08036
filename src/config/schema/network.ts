import { tryParseCidr } from "../../net/cidr.ts";
import { addonOptions } from "./addon-parts.ts";
import { addressRange, dnsName, oneOrTwo, readHostAndPort, url } from "./addresses.ts";
import { dictionary, freeForm, mapping, words } from "./collections.ts";
import { certificates, orReference, withoutLogin } from "./common.ts";
import { choice, form, wholeNumber, yesOrNo } from "./scalars.ts";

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
  kubeProxyReplacement: yesOrNo.optional().describe("Cilium only: it serves Services, and kube-proxy is left out."),
  values: freeForm.optional().describe("Cilium only: more values for its chart."),
  patches: addonOptions.patches.unwrap().optional().describe("Changes to the objects of flannel, Calico or Cilium."),
});

const proxyUrl = orReference(url("http", "https", "socks5"));

const noProxyEntry = form(
  "a host, a .domain or an address range",
  "Write one to an item, such as [.corp.example.test, 192.0.2.0/24].",
  (written) => {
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
  form("a registry's host", "Write the host alone, such as registry.k8s.io or host:5000.", (written) =>
    readHostAndPort(written),
  ),
  mapping({
    mirrors: words(mirrorUrl).prefault([]).describe("URLs tried in order before the registry itself."),
    ca: certificates.optional().describe("A CA that the registry and its mirrors are checked against."),
  }),
);
