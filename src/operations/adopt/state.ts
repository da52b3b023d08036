import { Secret } from "../../base/secret.ts";
import { declaredMachines } from "../../config/expand.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import type { Machine } from "../../config/machine.ts";
import { readUserValues } from "../../config/values.ts";
import { withFormerProviders } from "../../pki/encryption.ts";
import type { Pki } from "../../pki/pki.ts";
import { reconcilePki } from "../../pki/reconcile.ts";
import type { Release } from "../../release/release.ts";
import { compareVersions } from "../../release/table.ts";
import { leafRequests } from "../../render/index.ts";
import type { ClusterRecord } from "../../state/record.ts";
import { fixedSettings } from "../session/guards.ts";
import { podRangesOf } from "./kubeadm/nodes.ts";
import { flagFile, POD_KEYS, staticPodOf } from "./kubeadm/static-pods.ts";
import { etcdVersionsOf } from "./release.ts";
import type { Survey } from "./survey/types.ts";
import type { Translation } from "./translate/index.ts";
import { certificatesIn } from "./translate/trust.ts";

export function machinesOf({ cluster }: LoadedCluster): Machine[] {
  return declaredMachines(cluster).map((machine) => ({ ...machine, address: String(machine.addresses[0]) }));
}

/** kubeadm's CAs and service-account key, with new ones for what it has none of. Secrets are still stored its way. */
export async function adoptedPki(
  loaded: LoadedCluster,
  { replaced }: Survey,
  { keys, providers }: Translation,
  now: Date,
): Promise<Pki> {
  const { cluster } = loaded;
  const settings = { security: cluster.security, values: readUserValues(loaded), now };
  const { pki: fresh } = await reconcilePki(undefined, { ...settings, requests: [] });
  const kept = Object.entries(keys.authorities).map(([name, current]) => [name, { current }]);
  const authorities = { ...fresh.authorities, ...Object.fromEntries(kept) };
  const base = { ...fresh, authorities, serviceAccount: { current: keys.serviceAccount } };
  const requests = leafRequests({ cluster, machines: machinesOf(loaded), adminUser: base.adminUser });
  const { pki } = await reconcilePki(base, { ...settings, requests });
  return withFormerProviders(pki, { providers, objects: Secret.of(JSON.stringify(replaced)), use: "write" });
}

export function adoptedRecord(loaded: LoadedCluster, survey: Survey, release: Release): ClusterRecord {
  const { cluster } = loaded;
  const { kubernetes, origin, images } = release;
  const machines = machinesOf(loaded);
  const taken = survey.nodes.flatMap(({ node }) =>
    podRangesOf(node)[0] ? [[node.metadata.name, podRangesOf(node)]] : [],
  );
  const [etcd = images.etcd.version] = etcdVersionsOf(survey).sort(compareVersions);
  // Where no Node has a range, the file's may be a guess, which the user can mend until the first apply.
  const { "network.podCIDR": podCIDR, ...fixed } = fixedSettings(cluster, machines);
  return {
    machines,
    podRanges: Object.fromEntries(taken),
    controllersSchedulable: cluster.controlPlane.schedulable,
    fixed: taken.length > 0 ? { ...fixed, "network.podCIDR": podCIDR } : fixed,
    deletionProtection: true,
    installed: { kubernetes, etcd, origin },
    adoption: {
      stage: "machines",
      kubernetes,
      digests: Object.fromEntries(survey.nodes.map(({ node, machine }) => [node.metadata.name, machine.digest])),
      undoableUntil: firstExpiry(survey),
    },
  };
}

const LEAF_FLAGS = [
  "tls-cert-file",
  "kubelet-client-certificate",
  "etcd-certfile",
  "proxy-client-cert-file",
  "cert-file",
  "peer-cert-file",
];

function firstExpiry({ nodes }: Survey): string | undefined {
  return nodes
    .flatMap(({ machine }) => POD_KEYS.flatMap((key) => staticPodOf(machine, key) ?? []))
    .flatMap((pod) => LEAF_FLAGS.flatMap((flag) => certificatesIn(flagFile(pod, flag))))
    .map(({ validTo }) => new Date(validTo).toISOString())
    .sort()[0];
}
