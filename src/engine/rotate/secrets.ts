import pLimit from "p-limit";
import type { Json } from "../../base/json.ts";
import { unlessRefused } from "../../kube/error.ts";
import { objectPath, withQuery } from "../../kube/paths.ts";
import type { Stored } from "../../kube/types.ts";
import { type StepContext, withApi } from "../actions/context.ts";
import { firstFew } from "../actions/waiting.ts";

const AT_ONCE = 8;

/** With this as `accept`, no Secret's value leaves the cluster. */
export function metadataOnly(kind: "PartialObjectMetadata" | "PartialObjectMetadataList"): { accept: string } {
  return { accept: `application/json;as=${kind};g=meta.k8s.io;v=v1` };
}

/** The API server stores a Secret again, even unchanged, if it was read with a key that is not the first. */
export async function rewriteSecrets(context: StepContext): Promise<void> {
  await patchSecrets(context, "/api/v1/secrets", {});
}

/** These tokens never expire and are never refreshed, but the controller manager fills in one that is missing. */
export async function reissueTokenSecrets(context: StepContext): Promise<void> {
  const path = withQuery("/api/v1/secrets", { fieldSelector: "type=kubernetes.io/service-account-token" });
  const names = await patchSecrets(context, path, { data: { token: null } });
  if (names.length === 0) return;
  const message = `These Secrets hold new tokens, which whatever uses them must read again: ${firstFew(names).join(", ")}.`;
  context.task.emit({ type: "warning", message });
}

async function patchSecrets(context: StepContext, path: string, body: Json): Promise<string[]> {
  const { step, task } = context;
  const request = { body, contentType: "application/merge-patch+json", ...metadataOnly("PartialObjectMetadata") };
  const listing = metadataOnly("PartialObjectMetadataList");
  const secrets = await withApi(context, (client) => client.list<Stored>(path, listing));
  const limit = pLimit(AT_ONCE);
  let done = 0;
  const patch = async ({ metadata }: Stored): Promise<string> => {
    task.signal.throwIfAborted();
    const secret = objectPath({ apiVersion: "v1", kind: "Secret", metadata });
    await withApi(context, (client) => unlessRefused([404], client.request("PATCH", secret, request)));
    if (++done % 100 === 0)
      task.emit({ type: "progress", id: step.id, detail: "Secrets", done, total: secrets.length });
    return `${metadata.namespace}/${metadata.name}`;
  };
  return limit.map(secrets, patch).finally(() => limit.clearQueue());
}
