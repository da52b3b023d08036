import { BootkeelError } from "../../base/errors.ts";
import type { JsonObject } from "../../base/json.ts";
import type { KubeClient } from "../../kube/client.ts";
import { unlessRefused } from "../../kube/error.ts";
import { collectionPath } from "../../kube/paths.ts";
import type { Pod, Stored } from "../../kube/types.ts";
import { type LocalVolume, NEXT_CLAIM, VOLUMES } from "../../kube/volumes/local-volumes.ts";
import { type StepContext, withApi } from "../actions/context.ts";
import { waitUntil } from "../actions/waiting.ts";
import type { RenewClaim, Step } from "../step.ts";

type Claim = Stored & { readonly spec: JsonObject };

/** What Kubernetes notes on a claim as it binds it. */
const BINDING_NOTE = /^(pv|volume|volume\.beta)\.kubernetes\.io\/(?!storage-class$)/;

export function renewalStep({ name, claim }: LocalVolume, after: readonly string[]): Step {
  return {
    id: `claim:${claim}`,
    summary: `give the claim ${claim} a new, empty volume`,
    after,
    differences: [{ subject: `PersistentVolume ${name}`, change: "remove" }],
    action: { kind: "renewClaim", claim, volume: name },
  };
}

/** A claim is bound for life, so one whose data is gone is made anew. Its pods would otherwise wait for ever. */
export async function renewClaim(context: StepContext, { claim, volume }: RenewClaim): Promise<void> {
  const [namespace = "", name = ""] = claim.split("/");
  const claims = collectionPath("v1", "PersistentVolumeClaim", namespace);
  const old = await withApi(context, (client) => client.get<Claim>(`${claims}/${name}`));
  const path = `${VOLUMES}/${volume}`;
  if (old?.spec.volumeName === volume) {
    // The volume stays and remembers the claim, for the run after one that is killed while there is none.
    const metadata = { annotations: { [NEXT_CLAIM]: JSON.stringify(unbound(old)) } };
    await withApi(context, (client) =>
      client.mergePatch(path, { metadata, spec: { persistentVolumeReclaimPolicy: "Retain" } }),
    );
    const lacking = async (client: KubeClient): Promise<string | undefined> => {
      const now = await client.get<Claim>(`${claims}/${name}`);
      if (now?.metadata.uid !== old.metadata.uid) return undefined;
      await client.delete(`${claims}/${name}`);
      await deleteUsers(client, namespace, name);
      return "the old claim is being deleted";
    };
    const giveUp = (_: string, patience: string): BootkeelError =>
      new BootkeelError("volumes.claim-held", `the claim ${claim} has not gone in ${patience}`, {
        fix: `\`kubectl describe pvc -n ${namespace} ${name}\` shows the pods and finalizers that hold it. Once it has gone, run \`bootkeel apply --allow-volume-loss ${claim}\`.`,
      });
    await waitUntil(context, () => withApi(context, lacking), giveUp);
  }
  const next = (await withApi(context, (client) => client.get<Stored>(path)))?.metadata.annotations?.[NEXT_CLAIM];
  // Its StatefulSet may be first.
  if (next)
    await withApi(context, (client) =>
      unlessRefused([409], client.request("POST", claims, { body: JSON.parse(next) })),
    );
  await withApi(context, (client) => client.delete(path));
}

/** Only pods that have a node hold a claim. */
async function deleteUsers(client: KubeClient, namespace: string, claimName: string): Promise<void> {
  const pods = collectionPath("v1", "Pod", namespace);
  for (const { metadata, spec } of await client.list<Pod>(pods)) {
    const uses = spec.volumes?.some(({ persistentVolumeClaim }) => persistentVolumeClaim?.claimName === claimName);
    if (!uses || !spec.nodeName) continue;
    const hasKubelet = await client.get(`/api/v1/nodes/${spec.nodeName}`);
    await client.delete(`${pods}/${metadata.name}${hasKubelet ? "" : "?gracePeriodSeconds=0"}`);
  }
}

function unbound({ metadata, spec: { volumeName: _, ...spec } }: Claim): JsonObject {
  const { name, labels, ownerReferences, annotations = {} } = metadata;
  const own = Object.fromEntries(Object.entries(annotations).filter(([key]) => !BINDING_NOTE.test(key)));
  return { metadata: { name, labels, ownerReferences, annotations: own }, spec };
}
