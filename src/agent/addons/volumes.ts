import type { JsonObject } from "../../base/json.ts";
import { allOf } from "../../base/promises.ts";
import type { KubeClient } from "../../kube/client.ts";
import { unlessRefused } from "../../kube/error.ts";
import type { Node, Pod, Volume } from "../../kube/types.ts";
import { HOSTNAME, VOLUMES } from "../../kube/volumes/local-volumes.ts";
import type { VolumesRole } from "../../render/addons/agent-roles.ts";
import { LOCAL_VOLUMES } from "../../render/addons/names.ts";
import { type RoleContext, reconciler, watched } from "../reconciler.ts";
import {
  type Chore,
  type Claim,
  type Folder,
  folderOf,
  helperPod,
  isDue,
  PROVISIONED_BY,
  refusalEvent,
  unmetWish,
  volumeFor,
} from "./volume-objects.ts";

const PODS = `/api/v1/namespaces/${LOCAL_VOLUMES.namespace}/pods`;
const SELECTED_NODE = "volume.kubernetes.io/selected-node";
const LOOK_EVERY_MS = 60_000;
const HELPER = /^(?:make|wipe)-pvc-/;

/**
 * Gives each claim a folder on the node that the scheduler chose, and wipes it `keepMs` after the claim is gone. Until
 * then it stays where it is, so a restored claim finds it. A short-lived pod does the work, so that workers need no
 * rights. Names follow from the claim's uid, so all controllers can act at once.
 */
export function startVolumes(
  context: RoleContext,
  client: KubeClient,
  { directory, image, keepMs }: Omit<VolumesRole, "identity">,
): void {
  const create = async (path: string, body: JsonObject): Promise<void> => {
    await unlessRefused([409], client.request("POST", path, { body }));
  };

  // Sizes are not enforced, so a volume grows by saying so.
  const grow = async ({ metadata, spec }: Claim): Promise<void> => {
    const capacity = { storage: spec.resources.requests.storage };
    const path = `/api/v1/namespaces/${metadata.namespace}/persistentvolumeclaims/${metadata.name}`;
    await client.mergePatch(`${VOLUMES}/${spec.volumeName}`, { spec: { capacity } });
    await client.mergePatch(`${path}/status`, { status: { capacity } });
  };

  const work = async (): Promise<void> => {
    const [claims, volumes, pods] = [asking(), ours(), helpers()];
    if (!claims || !volumes || !pods) return;
    const needed = new Set<string>();
    const isDone = async (chore: Chore, folder: Folder): Promise<boolean> => {
      const name = `${chore}-${folder.name}`;
      const pod = pods.find(({ metadata }) => metadata.name === name);
      // One that the kubelet turned away is deleted, and then made again.
      if (pod?.status?.phase !== "Failed") needed.add(name);
      if (!pod) await create(PODS, helperPod(chore, folder, image));
      return pod?.status?.phase === "Succeeded";
    };

    const provision = async (claim: Claim): Promise<void> => {
      const { uid, namespace, name, annotations } = claim.metadata;
      const folder = { name: `pvc-${uid}`, node: annotations?.[SELECTED_NODE] ?? "", directory };
      const wish = unmetWish(claim);
      if (wish) return create(`/api/v1/namespaces/${namespace}/events`, refusalEvent(claim, wish));
      if (volumes.some(({ metadata }) => metadata.name === folder.name) || !(await isDone("make", folder))) return;
      const [node, storageClass] = await Promise.all([
        client.get<Node>(`/api/v1/nodes/${folder.node}`),
        client.get<{ reclaimPolicy: string }>(`/apis/storage.k8s.io/v1/storageclasses/${claim.spec.storageClassName}`),
      ]);
      const hostname = node?.metadata.labels?.[HOSTNAME] ?? folder.node;
      await create(VOLUMES, volumeFor(claim, folder, hostname, storageClass?.reclaimPolicy ?? "Retain"));
      context.log.info(`${namespace}/${name} has the volume ${folder.name} on ${folder.node}`);
    };

    const reclaim = async (volume: Volume): Promise<void> => {
      const folder = folderOf(volume);
      if (!folder || !isDue(volume, keepMs)) return;
      const hasNode = await client.get(`/api/v1/nodes/${folder.node}`);
      if (hasNode && !(await isDone("wipe", folder))) return;
      await client.delete(`${VOLUMES}/${folder.name}`);
      context.log.info(`deleted the volume ${folder.name}`);
    };

    const grows = ({ spec }: Claim): boolean => volumes.some(({ metadata }) => metadata.name === spec.volumeName);

    await allOf([
      ...claims.filter(isWaiting).map(provision),
      ...volumes.map(reclaim),
      ...claims.filter(grows).map(grow),
    ]);
    const spent = pods.filter(({ metadata }) => !needed.has(metadata.name) && !metadata.deletionTimestamp);
    await allOf(spent.map(({ metadata }) => client.delete(`${PODS}/${metadata.name}`)));
  };
  const ask = reconciler(context, work, LOOK_EVERY_MS);

  const isWaiting = ({ metadata: { annotations = {}, deletionTimestamp }, spec }: Claim): boolean =>
    annotations["volume.kubernetes.io/storage-provisioner"] === LOCAL_VOLUMES.provisioner &&
    SELECTED_NODE in annotations &&
    !spec.volumeName &&
    !deletionTimestamp;
  const needsWork = (claim: Claim): boolean =>
    isWaiting(claim) ||
    (claim.spec.volumeName === `pvc-${claim.metadata.uid}` &&
      claim.status?.capacity !== undefined &&
      claim.status.capacity.storage !== claim.spec.resources.requests.storage);
  const isOurs = ({ metadata }: Volume): boolean =>
    metadata.annotations?.[PROVISIONED_BY] === LOCAL_VOLUMES.provisioner;
  const asking = watched(context, client, { path: "/api/v1/persistentvolumeclaims", keep: needsWork }, ask);
  const ours = watched(context, client, { path: VOLUMES, keep: isOurs }, ask);
  const helpers = watched(
    context,
    client,
    { path: PODS, keep: ({ metadata }: Pod) => HELPER.test(metadata.name) },
    ask,
  );
}
