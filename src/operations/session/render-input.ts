import { bundledCode } from "../../base/assets.ts";
import { joinPoolsOf, placesOf, usesTokens } from "../../config/boot.ts";
import type { Machine } from "../../config/machine.ts";
import { allocatePodRanges, type PodRanges } from "../../engine/planner/pod-ranges.ts";
import { credentialsOf, type Pki, type PkiChange } from "../../pki/pki.ts";
import { reconcilePki } from "../../pki/reconcile.ts";
import { withTokenKey } from "../../pki/token-key.ts";
import type { Release } from "../../release/release.ts";
import { ETHERNET_MTU } from "../../render/context.ts";
import { leafRequests } from "../../render/index.ts";
import type { RenderInput } from "../../render/input.ts";
import { withOperatorInput } from "../../render/operator/input.ts";
import { bootInputFor } from "../join/input.ts";
import { withScheduling } from "../volumes/schedulable.ts";
import { withConfinement } from "./confinement.ts";
import type { Session } from "./types.ts";

/** The keys and certificates that these machines need: those of the state folder, and new ones made in memory. */
export async function pkiFor(
  { loaded: { cluster }, values, state, platform }: Session,
  machines: readonly Machine[],
  preview: boolean,
): Promise<{ pki: Pki; changes: readonly PkiChange[] }> {
  const sans = [...cluster.controlPlane.sans, ...((await platform.apiNames?.()) ?? [])];
  const named = { ...cluster, controlPlane: { ...cluster.controlPlane, sans } };
  const requests = leafRequests({ cluster: named, machines, adminUser: state.pki?.adminUser ?? "" });
  const desired = { requests, security: cluster.security, values, now: new Date(), preview };
  const { pki, changes } = await reconcilePki(state.pki, desired);
  return { pki: usesTokens(cluster) ? withTokenKey(pki, preview) : pki, changes };
}

/** Machines that the state knows keep their pod ranges, even while they leave. So do pools' places. */
export function podRangesFor(
  { loaded: { cluster }, state }: Pick<Session, "loaded" | "state">,
  machines: readonly Machine[],
): PodRanges {
  const places = joinPoolsOf(cluster).flatMap(placesOf);
  const recorded = new Set([...state.record.machines.map(({ name }) => name), ...places]);
  const taken = Object.fromEntries(Object.entries(state.record.podRanges).filter(([name]) => recorded.has(name)));
  return allocatePodRanges(cluster.network, [...machines.map(({ name }) => name), ...places], taken);
}

/** Gathers what render needs. */
export async function renderInputFor(
  session: Session,
  parts: {
    readonly machines: readonly Machine[];
    readonly release: Release;
    readonly pki: Pki;
    readonly linkMtu?: number;
    readonly sharesKernel?: boolean;
  },
): Promise<RenderInput> {
  const { machines, release, pki } = parts;
  const { loaded, values, state, platform, releases } = session;
  const cluster = withConfinement(withScheduling(session), state.record);
  const input: RenderInput = {
    cluster,
    values,
    machines,
    release,
    credentials: credentialsOf(pki),
    podRanges: podRangesFor({ loaded, state }, machines),
    linkMtu: parts.linkMtu ?? state.record.linkMtu ?? ETHERNET_MTU,
    sharesKernel: parts.sharesKernel ?? state.record.sharesKernel ?? platform.sharesKernel,
    ...(pki.former?.use === "write" && { hasKubeadmNodes: true }),
    lockText: releases.lockText(),
    agentCode: await bundledCode("agent.js"),
    boot: await bootInputFor({ loaded, values, state }, machines),
  };
  return cluster.operator ? withOperatorInput(input, await bundledCode("operator.js")) : input;
}
