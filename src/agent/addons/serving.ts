import { X509Certificate } from "node:crypto";
import { BootkeelError } from "../../base/errors.ts";
import { allOf } from "../../base/promises.ts";
import { hasStatus, type KubeClient } from "../../kube/client.ts";
import { collectionPath, objectPath, withQuery } from "../../kube/paths.ts";
import type { ConfigMap, Service } from "../../kube/types.ts";
import type { KeyPair } from "../../pki/credentials.ts";
import { BACKDATE_MS, issueLeaf } from "../../pki/issue.ts";
import type { ServingRole } from "../../render/addons/agent-roles.ts";
import { SERVING } from "../../render/addons/names.ts";
import { type RoleContext, reconciler, watched } from "../reconciler.ts";

/** Secrets are not watched, since that would hold all of the cluster's in memory. */
const LOOK_EVERY_MS = 60_000;

type Settings = Omit<ServingRole, "identity" | "signer"> & { readonly signer: KeyPair };

/** Keeps a certificate for each annotated Service in a Secret, and the CA in each labelled ConfigMap. */
export function startServing(context: RoleContext, client: KubeClient, settings: Settings): void {
  const authority = new X509Certificate(settings.signer.cert);

  async function certify(service: Service, ca: string): Promise<void> {
    const { name, namespace, uid, annotations } = service.metadata;
    const head = {
      apiVersion: "v1",
      kind: "Secret",
      metadata: { name: annotations?.[SERVING.secretAnnotation] ?? "", namespace },
    };
    const old = await client.get<ConfigMap>(objectPath(head));
    if (old && !old.metadata.ownerReferences?.some((owner) => owner.kind === "Service" && owner.name === name)) {
      throw new BootkeelError("addon.secret-taken", `${namespace}/${name} names a Secret that is not its own`, {
        fix: `Delete the Secret ${head.metadata.name}, or name another.`,
      });
    }
    const names = namesOf(service, settings.clusterDomain);
    if (old?.data?.["ca.crt"] === base64(ca) && isCurrent(old.data["tls.crt"] ?? "", names, authority)) return;
    const request = { commonName: name, names, usages: ["server"] } as const;
    const { cert, key } = await issueLeaf(settings.signer, request, { ...settings, now: new Date() });
    const ownerReferences = [{ apiVersion: "v1", kind: "Service", name, uid }];
    const body = {
      ...head,
      metadata: { ...old?.metadata, ...head.metadata, ownerReferences },
      type: "kubernetes.io/tls",
      data: { "tls.crt": base64(cert), "tls.key": base64(key.reveal()), "ca.crt": base64(ca) },
    };
    await client.request(old ? "PUT" : "POST", old ? objectPath(head) : collectionPath("v1", "Secret", namespace), {
      body,
    });
    context.log.info(`issued a certificate for ${namespace}/${name}`);
  }

  async function inject({ metadata, data }: ConfigMap, ca: string): Promise<void> {
    if (data?.["ca.crt"] === ca) return;
    await client.mergePatch(objectPath({ apiVersion: "v1", kind: "ConfigMap", metadata }), { data: { "ca.crt": ca } });
  }

  // One object's mistake must not have all the others retried many times a second.
  const report = (error: unknown): void => {
    if (hasStatus(error, 404, 409)) return;
    if (hasStatus(error, 0, 429, 500, 503)) throw error;
    context.log.failure(error);
  };
  const work = async (): Promise<void> => {
    const maps = labelled() ?? [];
    const ca = maps.find(
      ({ metadata }) => metadata.namespace === "kube-public" && metadata.name === SERVING.caConfigMap,
    )?.data?.["ca.crt"];
    if (!ca) return;
    const chores = [
      ...(annotated() ?? []).map((service) => certify(service, ca)),
      ...maps.map((map) => inject(map, ca)),
    ];
    await allOf(chores.map((chore) => chore.catch(report)));
  };
  const ask = reconciler(context, work, LOOK_EVERY_MS);
  const asks = ({ metadata }: Service): boolean => Boolean(metadata.annotations?.[SERVING.secretAnnotation]);
  const annotated = watched(context, client, { path: "/api/v1/services", keep: asks }, ask);
  const path = withQuery("/api/v1/configmaps", { labelSelector: `${SERVING.caLabel}=true` });
  const labelled = watched<ConfigMap>(context, client, { path }, ask);
}

/** Only names that the cluster's DNS gives this very Service, and the pods of a headless one. */
function namesOf({ metadata, spec }: Service, clusterDomain: string): string[] {
  const short = `${metadata.name}.${metadata.namespace}.svc`;
  const names = [short, `${short}.${clusterDomain}`];
  return spec.clusterIP === "None" ? [...names, ...names.map((name) => `*.${name}`)] : names;
}

export function isCurrent(
  encoded: string,
  names: readonly string[],
  authority: X509Certificate,
  now = Date.now(),
): boolean {
  try {
    const certificate = new X509Certificate(Buffer.from(encoded, "base64"));
    const [from, to] = [Date.parse(certificate.validFrom) + BACKDATE_MS, Date.parse(certificate.validTo)];
    const hasNames = certificate.subjectAltName === names.map((name) => `DNS:${name}`).join(", ");
    return hasNames && certificate.verify(authority.publicKey) && to - now > (to - from) / 3;
  } catch {
    return false;
  }
}

function base64(text: string): string {
  return Buffer.from(text).toString("base64");
}
