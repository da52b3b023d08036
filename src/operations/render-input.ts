import { agentCode } from "../base/assets.ts";
import { usesTokens } from "../config/boot.ts";
import type { Machine } from "../config/machine.ts";
import { reconcileTrust, type TrustChange } from "../pki/reconcile.ts";
import { withTokenKey } from "../pki/token-key.ts";
import { credentialsOf, type Trust } from "../pki/trust.ts";
import { allocatePodRanges } from "../plan/pod-ranges.ts";
import type { Release } from "../release/release.ts";
import { leafRequests } from "../render/index.ts";
import type { RenderInput } from "../render/machine-config.ts";
import type { Session } from "./session.ts";

const ETHERNET_MTU = 1500;

/** The keys and certificates that these machines need: those of the state folder, and new ones made in memory. */
export async function trustFor(
  { loaded: { cluster }, values, state }: Session,
  machines: readonly Machine[],
  preview: boolean,
): Promise<{ trust: Trust; changes: readonly TrustChange[] }> {
  const requests = leafRequests({ cluster, machines, adminUser: state.trust?.adminUser ?? "" });
  const wanted = { requests, security: cluster.security, values, now: new Date(), preview };
  const { trust, changes } = await reconcileTrust(state.trust, wanted);
  return { trust: usesTokens(cluster) ? withTokenKey(trust, preview) : trust, changes };
}

/** Gathers what render needs. Machines that the state knows keep their pod ranges, even while they leave. */
export async function renderInputFor(
  { loaded: { cluster }, values, state, platform, releases }: Session,
  parts: {
    readonly machines: readonly Machine[];
    readonly release: Release;
    readonly trust: Trust;
    readonly linkMtu?: number;
    readonly sharesKernel?: boolean;
  },
): Promise<RenderInput> {
  const { machines, release, trust } = parts;
  const recorded = new Set(state.record.machines.map(({ name }) => name));
  const taken = Object.fromEntries(Object.entries(state.record.podRanges).filter(([name]) => recorded.has(name)));
  return {
    cluster,
    values,
    machines,
    release,
    credentials: credentialsOf(trust),
    podRanges: allocatePodRanges(
      cluster.network,
      machines.map(({ name }) => name),
      taken,
    ),
    linkMtu: parts.linkMtu ?? state.record.linkMtu ?? ETHERNET_MTU,
    sharesKernel: parts.sharesKernel ?? state.record.sharesKernel ?? platform.sharesKernel,
    lockText: releases.lockText(),
    agentCode: await agentCode(),
  };
}
