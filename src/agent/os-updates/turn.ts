import { judgeStored } from "../../base/stored.ts";
import type { KubeClient } from "../../kube/client.ts";
import { unlessRefused } from "../../kube/error.ts";
import type { Stored } from "../../kube/types.ts";
import { REBOOT_LEASE } from "../../render/os-updates.ts";

const LEASE = `/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/${REBOOT_LEASE}`;
const RECORD = "bootkeel/reboot";
const FIELDS = {
  id: "string",
  node: "string",
  boot: "string",
  driver: "string",
  stage: "string",
  until: "number",
  votes: "array",
} as const;

/** One node's way through its reboot. It is kept in the Lease, since the controller that reboots may be any. */
export interface Turn {
  readonly version: 1;
  readonly id: string;
  readonly node: string;
  /** The boot that is to end. */
  readonly boot: string;
  /** The controller that drains the node and gives it leave. */
  readonly driver: string;
  /** A node that was `granted` may have read its leave, so `revoked` keeps the lock until it would have gone down. */
  readonly stage: "draining" | "granted" | "revoked";
  /** When any controller ends the stage, in milliseconds since 1970. */
  readonly until: number;
  /** The controllers that have held their part of the cluster's lock since the driver last asked. */
  readonly votes: readonly string[];
}

export interface Lease {
  readonly resourceVersion: string | undefined;
  readonly turn: Turn | undefined;
}

/** Undefined while the cluster has no Lease. A damaged record holds no turn. */
export async function readLease(client: KubeClient): Promise<Lease | undefined> {
  const lease = await client.get<Stored>(LEASE);
  if (!lease) return undefined;
  const turn = judgeStored<Turn>(lease.metadata.annotations?.[RECORD] ?? "", { fields: FIELDS });
  return { resourceVersion: lease.metadata.resourceVersion, turn: typeof turn === "string" ? undefined : turn };
}

/** Undefined frees the Lease. False if another controller changed it first. */
export function writeTurn(client: KubeClient, { resourceVersion }: Lease, turn: Turn | undefined): Promise<boolean> {
  const metadata = { resourceVersion, annotations: { [RECORD]: turn ? JSON.stringify(turn) : null } };
  return unlessRefused([409], client.mergePatch(LEASE, { metadata, spec: { holderIdentity: turn?.node ?? null } }));
}
