import { setTimeout as sleep } from "node:timers/promises";
import { withQuery } from "../../kube/paths.ts";
import type { ConfigMap } from "../../kube/types.ts";
import { withApi } from "../actions/context.ts";
import { awaitNone } from "../actions/waiting.ts";
import { authorityOf, clusterTime, type RotationContext, stageReached, stalled } from "./stage.ts";

/** A kubelet refreshes a pod's volumes every minute, plus up to half of that, and does not say when it has. */
const REFRESH_MS = 100_000;

/** Pods take their CA from a ConfigMap in their namespace, which the controller manager keeps current. */
export function awaitPublishedBundle(context: RotationContext): Promise<void> {
  const { bundle } = authorityOf(context, "kubernetes");
  const path = withQuery("/api/v1/configmaps", { fieldSelector: "metadata.name=kube-root-ca.crt" });
  const remaining = async (): Promise<string[]> => {
    const maps = await withApi(context, (client) => client.list<ConfigMap>(path));
    return maps.filter(({ data }) => data?.["ca.crt"] !== bundle).map(({ metadata }) => `${metadata.namespace}`);
  };
  return awaitNone(context, remaining, stalled("Check the controller manager with `bootkeel status`."));
}

/** Pods mount the service CA and its certificates, and the next stage would cut off any that still had the old. */
export async function awaitMountedCopies(context: RotationContext): Promise<void> {
  const left = Date.parse(await stageReached(context)) + REFRESH_MS - Date.parse(await clusterTime(context));
  await sleep(Math.max(0, left), undefined, { signal: context.task.signal });
}

/** API servers only ever add to the CAs that they publish for extension servers, until those expire. */
export async function withdrawOldAuthorities(context: RotationContext): Promise<void> {
  const data = {
    "client-ca-file": authorityOf(context, "kubernetes").bundle,
    "requestheader-client-ca-file": authorityOf(context, "front-proxy").bundle,
  };
  const path = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication";
  await withApi(context, (client) => client.mergePatch(path, { data }));
}
