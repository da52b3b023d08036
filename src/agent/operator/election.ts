import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { controllersOf } from "../../config/machine.ts";
import type { KubeClient } from "../../kube/client.ts";
import { unlessRefused } from "../../kube/error.ts";
import { collectionPath, objectPath } from "../../kube/paths.ts";
import type { ConfigMap, Stored } from "../../kube/types.ts";
import { STAMP } from "../../render/operator/names.ts";
import { INSTALLER_PAIR } from "../../render/paths.ts";
import { directConnections } from "../local-host.ts";
import { roleLog } from "../log.ts";
import { lead } from "./lead.ts";
import { followLocalState } from "./local-state.ts";
import { appliedRelease } from "./term.ts";

const LEASE = { apiVersion: "coordination.k8s.io/v1", kind: "Lease", metadata: STAMP.metadata };
const LEASE_SECONDS = 15;
const RENEW_EVERY_MS = 3000;
const UNREADY_EVERY_MS = 1000;

type Lease = Stored & { readonly spec?: { readonly holderIdentity?: string } };

/**
 * Every controller runs this, and one leads. A leader stays one while the API is down, since it may be what restarts
 * it. The Lease only saves work: what makes changes safe is the cluster's lock.
 */
export async function standForElection(machine: string): Promise<never> {
  const log = roleLog("operator");
  const localState = followLocalState();
  const connections = directConnections(INSTALLER_PAIR, machine);
  let term: AbortController | undefined;
  let watched: { readonly version?: string; readonly since: number } | undefined;

  async function holdsLease(client: KubeClient, stamp: ConfigMap): Promise<boolean> {
    const lease = await client.get<Lease>(objectPath(LEASE));
    const { resourceVersion } = lease?.metadata ?? {};
    if (!watched || watched.version !== resourceVersion)
      watched = { version: resourceVersion, since: performance.now() };
    const isFree = (lease?.spec?.holderIdentity ?? machine) === machine;
    // By this machine's own clock, so the controllers' clocks need not agree.
    if (!isFree && performance.now() - watched.since < LEASE_SECONDS * 1000) return false;
    const owner = { ...STAMP, metadata: undefined, name: stamp.metadata.name, uid: stamp.metadata.uid };
    const renewTime = new Date().toISOString().replace("Z", "000Z");
    const body = {
      ...LEASE,
      metadata: { ...LEASE.metadata, resourceVersion, ownerReferences: [owner] },
      spec: { holderIdentity: machine, leaseDurationSeconds: LEASE_SECONDS, renewTime },
    };
    const all = collectionPath(LEASE.apiVersion, LEASE.kind, LEASE.metadata.namespace);
    const write = lease ? client.request("PUT", objectPath(LEASE), { body }) : client.request("POST", all, { body });
    if (await unlessRefused([409], write)) return true;
    // A renewal that was repeated conflicts with itself.
    return (await client.get<Lease>(objectPath(LEASE)))?.spec?.holderIdentity === machine;
  }

  async function standing(): Promise<"leads" | "follows" | "stale"> {
    const held = await localState();
    connections.controllers = controllersOf(held.savedInput.machines);
    return connections.withApi(async (client) => {
      const stamp = await client.get<ConfigMap>(objectPath(STAMP));
      if (!stamp || !appliedRelease(held, stamp)) return "stale";
      return (await holdsLease(client, stamp)) ? "leads" : "follows";
    });
  }

  const SAYING = {
    leads: "leads",
    follows: "another control-plane node leads",
    stale: "stands by: this control-plane node's files are not those that `bootkeel apply` last applied",
  };
  for (let was: string | undefined; ; await sleep(was && was !== "stale" ? RENEW_EVERY_MS : UNREADY_EVERY_MS)) {
    try {
      const now = await standing();
      if (now !== was) log.info(SAYING[now]);
      was = now;
      if (now !== "leads") {
        term?.abort();
        term = undefined;
      } else if (!term) {
        term = new AbortController();
        setMaxListeners(0, term.signal);
        lead({ machine, connections, localState, log, signal: term.signal });
      }
    } catch (error) {
      log.failure(error);
      watched = undefined;
      // A rotation may have replaced the certificates.
      await connections.renewClients();
    }
  }
}
