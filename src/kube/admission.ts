import { BootkeelError } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import { type KubeClient, KubeError } from "./client.ts";
import { collectionPath, objectPath, withQuery } from "./paths.ts";
import type { Stored } from "./types.ts";

const KINDS = ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"];
/** A webhook may be given 30 s, by when the client would have given up with no word of the cause. */
const TIMEOUT_SECONDS = 20;
const DRY_RUN = { dryRun: "All", timeout: `${TIMEOUT_SECONDS}s` };

export type WebhookConfiguration = Stored & {
  readonly kind: string;
  readonly webhooks?: readonly {
    readonly name: string;
    readonly failurePolicy?: string;
    readonly timeoutSeconds?: number;
  }[];
};

/** The configurations with a webhook that refuses requests while it is down. With none, no dry run is needed. */
export async function strictWebhooks(client: KubeClient): Promise<WebhookConfiguration[]> {
  const lists = KINDS.map(async (kind) => {
    const items = await client.list<WebhookConfiguration>(collectionPath("admissionregistration.k8s.io/v1", kind));
    return items.map((item) => ({ ...item, kind }));
  });
  return (await Promise.all(lists))
    .flat()
    .filter(({ webhooks }) => webhooks?.some(({ failurePolicy }) => failurePolicy !== "Ignore"));
}

/** A request that changes nothing, and that admission judges as it would the real one. */
export interface Rehearsal {
  /** Completes "would refuse", as in "new pods of kube-proxy". */
  readonly what: string;
  readonly send: (client: KubeClient) => Promise<unknown>;
}

export function newPod(
  what: string,
  namespace: string,
  { labels, spec }: { labels?: JsonObject; spec: JsonObject },
): Rehearsal {
  const body = { apiVersion: "v1", kind: "Pod", metadata: { generateName: "bootkeel-dry-run-", labels }, spec };
  const path = withQuery(collectionPath("v1", "Pod", namespace), DRY_RUN);
  return { what, send: (client) => client.request("POST", path, { body }) };
}

export function rewrittenSecret({ metadata }: Stored): Rehearsal {
  const path = withQuery(objectPath({ apiVersion: "v1", kind: "Secret", metadata }), DRY_RUN);
  // With this `accept`, the Secret's value does not leave the cluster.
  const accept = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
  return {
    what: `the Secrets of ${metadata.namespace}`,
    send: (client) => client.request("PATCH", path, { body: {}, contentType: "application/merge-patch+json", accept }),
  };
}

/**
 * The error for a webhook that the API server cannot call for this request. Any other refusal is passed over:
 * a policy may judge a controller's own request differently.
 */
export async function deadWebhook(
  client: KubeClient,
  configurations: readonly WebhookConfiguration[],
  { what, send }: Rehearsal,
): Promise<BootkeelError | undefined> {
  const sentAt = performance.now();
  const refusal = await send(client).then(
    () => undefined,
    (error: unknown) => {
      if (!(error instanceof KubeError)) throw error;
      return error;
    },
  );
  if (!refusal) return undefined;
  const failed = /failed calling webhook "([^"]+)": (?:failed to call webhook: )?(.*)/.exec(refusal.message);
  // When the request's time runs out before the webhook's, the API server names none.
  const slow = configurations
    .flatMap(({ webhooks = [] }) => webhooks)
    .filter(({ failurePolicy, timeoutSeconds = 0 }) => failurePolicy !== "Ignore" && timeoutSeconds >= TIMEOUT_SECONDS);
  // If it has begun its answer at that moment, it resets the stream.
  const ranOut =
    refusal.status === 504 || (refusal.status === 0 && performance.now() - sentAt >= TIMEOUT_SECONDS * 1000);
  const name = failed?.[1] ?? (ranOut ? slow.map((each) => each.name).join(" or ") : "");
  if (!name) return undefined;
  const found = configurations.find(({ webhooks }) => webhooks?.some((each) => each.name === name));
  const edit = found ? ` (\`kubectl edit ${found.kind.toLowerCase()} ${found.metadata.name}\`)` : "";
  return new BootkeelError("admission.dead-webhook", `the webhook ${name} does not answer, and would refuse ${what}`, {
    evidence: [failed?.[2] ?? `a dry run got no answer in ${TIMEOUT_SECONDS} s`],
    fix: `Bring its server back, or leave those out with a namespaceSelector or set its failurePolicy to Ignore${edit}. Then run the command again.`,
  });
}
