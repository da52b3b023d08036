import * as z from "zod";
import { address, certificateName, readHostAndPort, url } from "./addresses.ts";
import { freeForm, list, mapping, words } from "./collections.ts";
import { certificates, flags, machinePath, secret, withoutLogin } from "./common.ts";
import { choice, form, yesOrNo } from "./scalars.ts";

export const controlPlane = mapping({
  endpoint: form("a host with or without a port", "Write it like api.example.test:6443.", (written) =>
    readHostAndPort(written.replace(/^https:\/\/([^/]*)\/?$/i, "$1")),
  )
    .optional()
    .describe("Your own balancer or DNS name for the API, with or without a port. Kubeconfigs use it."),
  vip: address.optional().describe("An unused address on the control-plane nodes' link, which floats between them."),
  vipInterface: form("an interface's name", "Write it like eth0.", /^\w[\w.-]{0,14}$/)
    .optional()
    .describe("The interface that takes the VIP. Left out, the one that holds each control-plane node's address."),
  sans: words(certificateName).prefault([]).describe("More names and addresses for the API server's certificate."),
  schedulable: yesOrNo
    .optional()
    .describe(
      "Whether control-plane nodes take workloads. Left out, they do if the cluster has ever been without workers.",
    ),
  mode: choice(["static", "selfHosted"])
    .prefault("static")
    .describe("How the control plane runs: as static pods, or as DaemonSets of the cluster itself."),
  requiredPods: words(
    form("a namespace and a name", "Write it like kube-system/coredns.", /^[a-z0-9-]{1,63}\/[a-z0-9.-]{1,253}$/),
  )
    .optional()
    .describe(
      "With selfHosted, more pods or workloads, as `namespace/name`, that must be Ready before the static pods end.",
    ),
  publicCertificate: mapping({
    names: words(certificateName)
      .refine((names) => names.length > 0, "needs at least one name")
      .describe("The names that it is served for."),
    cert: certificates.describe("The certificate, followed by its chain."),
    key: secret.describe("Its private key."),
  })
    .optional()
    .describe("Your own certificate for the API, served to clients that ask for one of its names."),
});

export const etcd = mapping({
  dataDir: machinePath.prefault("/var/lib/etcd").describe("Where etcd keeps its data."),
  mount: machinePath.optional().describe("A mount point that must be mounted before etcd starts."),
  external: mapping({
    endpoints: words(withoutLogin(url("https")))
      .refine((endpoints) => endpoints.length > 0, "needs at least one URL")
      .describe("The members' client URLs."),
    ca: certificates.describe("The CA that signed the members' certificates."),
    cert: certificates.describe("The API server's client certificate."),
    key: secret.describe("Its private key."),
  })
    .optional()
    .describe("An etcd cluster that you run, in place of Bootkeel's."),
});

const componentKeys = {
  flags: flags.prefault({}).describe("Extra flags, by name without dashes. A list repeats the flag."),
  volumes: list(
    mapping({
      hostPath: machinePath.describe("The path on the machine."),
      mountPath: machinePath.optional().describe("The path in the container. Left out, the same as hostPath."),
      readOnly: yesOrNo.prefault(true).describe("Whether the container is kept from writing to it."),
    }).transform(({ hostPath, mountPath = hostPath, readOnly }) => ({ hostPath, mountPath, readOnly })),
  )
    .prefault([])
    .describe("Paths of the machine to mount in the container."),
  patches: list(z.union([freeForm, list(freeForm)]))
    .prefault([])
    .describe("Applied in order to the pod or workload: a mapping is merged, a list is a JSON Patch."),
};
const component = mapping(componentKeys).prefault({});

export const components = mapping({
  etcd: component.describe("etcd's static pod."),
  apiServer: component.describe("kube-apiserver's pod."),
  controllerManager: component.describe("kube-controller-manager's pod."),
  scheduler: component.describe("kube-scheduler's pod."),
  kubeProxy: mapping({
    ...componentKeys,
    config: freeForm.optional().describe("Merged over the KubeProxyConfiguration; `null` takes a field out."),
  })
    .prefault({})
    .describe("kube-proxy's DaemonSet."),
  coreDNS: component.describe("CoreDNS's Deployment."),
});
