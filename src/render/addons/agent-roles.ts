import { durationMs } from "../../base/duration.ts";
import type { JsonObject } from "../../base/json.ts";
import { controllersOf, type Machine } from "../../config/machine.ts";
import type { LeafRequest } from "../../pki/credentials.ts";
import { clientLeaf, filesOf, pairFiles } from "../components/component.ts";
import { routerIdOf } from "../components/keepalived.ts";
import type { Context } from "../context.ts";
import type { MachineFile } from "../machine-config.ts";
import { PATHS, type PairPaths, pairAt } from "../paths.ts";
import { subject } from "./parts.ts";

type Role = "volumes" | "serving" | "ingress" | "load-balancer";

export interface VolumesRole {
  readonly identity: PairPaths;
  readonly directory: string;
  /** How long a deleted claim's folder stays. */
  readonly keepMs: number;
  /** BusyBox, which every node has. */
  readonly image: string;
}

export interface ServingRole {
  readonly identity: PairPaths;
  readonly signer: PairPaths;
  readonly lifetimeMs: number;
  readonly algorithm: "ecdsa" | "rsa";
  readonly clusterDomain: string;
}

export interface LoadBalancerRole {
  readonly identity: PairPaths;
  readonly addresses: readonly string[];
  /** That of the API's VIP. */
  readonly reservedRouterId?: number;
}

/** The addons that are roles of controllers' agents, and so need no image of their own. */
export interface AddonRoles {
  readonly volumes?: VolumesRole;
  readonly serving?: ServingRole;
  readonly loadBalancer?: LoadBalancerRole;
  readonly ingress?: { readonly identity: PairPaths };
}

export function roleUser(role: Role): JsonObject {
  return subject("User", `bootkeel:${role}`);
}

export function roleLeaves(role: Role): (machines: readonly Machine[]) => LeafRequest[] {
  return (machines) =>
    controllersOf(machines).map(({ name }) => clientLeaf(`${role}/${name}`, "kubernetes", `bootkeel:${role}`));
}

export function addonRoles(context: Context, machine: Machine): { settings: AddonRoles; files: MachineFile[] } {
  const { cluster, credentials, release } = context;
  if (machine.role !== "control-plane") return { settings: {}, files: [] };
  const { storage, servingCertificates, ingress, loadBalancer: pool } = cluster.addons;
  const pathsOf = (name: string): PairPaths => pairAt(`${PATHS.agentPki}/${name}`);
  const identityFiles = (role: Role): MachineFile[] => pairFiles(credentials, `${role}/${machine.name}`, pathsOf(role));
  const volumes = storage && {
    identity: pathsOf("volumes"),
    directory: storage.directory,
    keepMs: storage.keepDeleted ? durationMs(storage.keepDeleted) : 0,
    image: release.images.probe.reference,
  };
  const serving = servingCertificates && {
    identity: pathsOf("serving"),
    signer: pathsOf("service-serving-ca"),
    lifetimeMs: durationMs(servingCertificates.lifetime),
    algorithm: cluster.security.keyAlgorithm,
    clusterDomain: cluster.network.clusterDomain,
  };
  const { vip } = cluster.controlPlane;
  const loadBalancer = pool && {
    identity: pathsOf("load-balancer"),
    addresses: pool.addresses,
    reservedRouterId: vip === undefined ? undefined : routerIdOf(vip),
  };
  const files = [
    ...(pool ? identityFiles("load-balancer") : []),
    ...(volumes ? identityFiles("volumes") : []),
    ...(ingress ? identityFiles("ingress") : []),
    ...(serving ? identityFiles("serving") : []),
    ...(serving ? filesOf(credentials.authority("service-serving").signer, serving.signer) : []),
  ];
  return { settings: { volumes, serving, loadBalancer, ingress: ingress && { identity: pathsOf("ingress") } }, files };
}
