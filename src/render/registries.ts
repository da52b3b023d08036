import { stringify } from "smol-toml";
import { Secret } from "../base/secret.ts";
import { listOf } from "../config/cluster.ts";
import type { Machine } from "../config/machine.ts";
import { splitHostPort } from "../net/address.ts";
import { file, passive } from "./component.ts";
import type { Context } from "./context.ts";
import type { MachineFile } from "./machine-config.ts";
import { environmentFile } from "./unit.ts";

export const REGISTRY_CONFIG = "/etc/containerd/certs.d";

/** containerd reads these at every pull. */
export function registryFiles({ cluster, values }: Context): MachineFile[] {
  return Object.entries(cluster.registries).flatMap(([host, { mirrors, ca }]) => {
    const caPath = `${REGISTRY_CONFIG}/${host}/ca.crt`;
    const trust = ca ? { ca: caPath } : {};
    const mirrorEntry = (mirror: string): object => ({
      capabilities: ["pull", "resolve"],
      ...trust,
      ...(new URL(mirror).pathname.startsWith("/v2/") && { override_path: true }),
    });
    const hosts = {
      server: `https://${host === "docker.io" ? "registry-1.docker.io" : host}`,
      ...trust,
      // containerd 1.7 refuses a file without this table, even an empty one.
      host: Object.fromEntries(mirrors.map((mirror) => [mirror, mirrorEntry(mirror)])),
    };
    return [
      ...(ca ? [passive(file(caPath, values.certificates(ca)))] : []),
      passive(file(`${REGISTRY_CONFIG}/${host}/hosts.toml`, stringify(hosts))),
    ];
  });
}

/**
 * For containerd's pulls, backups to S3 and the operator's channel. None of that goes to other machines, so they are
 * not listed, and adding one restarts nothing.
 */
export function proxyFile({ cluster, values }: Context, machine: Machine): MachineFile | undefined {
  const { proxy, network, controlPlane } = cluster;
  if (!proxy) return undefined;
  const direct = [
    ...["localhost", "127.0.0.1", "::1", machine.name, ...machine.addresses],
    ...(controlPlane.endpoint ? [splitHostPort(controlPlane.endpoint).host] : []),
    ...(controlPlane.vip ? [controlPlane.vip] : []),
    ...[...listOf(network.podCIDR), ...listOf(network.serviceCIDR), ".svc", `.${network.clusterDomain}`],
    ...proxy.noProxy,
  ];
  const variables = Object.entries({
    http_proxy: proxy.http && values.secret(proxy.http).reveal().trim(),
    https_proxy: proxy.https && values.secret(proxy.https).reveal().trim(),
    no_proxy: [...new Set(direct)].join(","),
  }).flatMap(([name, value]) => (value ? [name.toUpperCase(), name].map((spelling) => [spelling, value]) : []));
  // A proxy's URL may hold a password.
  return file("/etc/bootkeel/proxy.env", Secret.of(environmentFile(Object.fromEntries(variables))));
}
