import { posix } from "node:path";
import { sha256 } from "../../base/digest.ts";
import type { JsonObject } from "../../base/json.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { rule } from "../addons/parts.ts";
import { clusterGrant, systemGrant, systemObject } from "../manifests/objects.ts";
import { roleLabel } from "../node.ts";
import { variables } from "../pod.ts";
import { CONFIG_FOLDER, type Login, TOKEN_FILE } from "./components.ts";

const LEASES = rule("coordination.k8s.io", "leases", ["get", "create", "update"]);

/** What a service account may do everywhere, and in kube-system besides electing a leader. */
export function grants(name: string, everywhere: readonly JsonObject[], own: readonly JsonObject[] = []): KubeObject[] {
  const [role, subject] = [`bootkeel:${name}`, { kind: "ServiceAccount", name } as const];
  return [...clusterGrant(role, subject, everywhere), ...systemGrant(role, subject, [LEASES, ...own])];
}

/** A component's service account, and what its pod needs to log in to the cloud. */
export interface Access {
  readonly name: string;
  readonly objects: readonly KubeObject[];
  readonly volumes: readonly JsonObject[];
  readonly container: { readonly env: readonly JsonObject[]; readonly volumeMounts: readonly JsonObject[] };
  /** The same settings with nothing to log in with. */
  readonly settings: { readonly env: readonly JsonObject[]; readonly volume: JsonObject; readonly mount: JsonObject };
  /** Changes with the settings, which are read once. */
  readonly revision: string;
}

export function accessOf(
  name: string,
  { audience, tokenVariable, env, files }: Login,
  token: string | undefined,
): Access {
  const settings = {
    env: variables(env),
    volume: { name: "config", configMap: { name } },
    mount: { name: "config", mountPath: CONFIG_FOLDER, readOnly: true },
  };
  const projected = {
    sources: [{ serviceAccountToken: { audience, path: posix.basename(TOKEN_FILE), expirationSeconds: 3600 } }],
  };
  return {
    name,
    settings,
    revision: sha256(JSON.stringify([files, token])).slice(0, 16),
    objects: [
      systemObject("v1", "ServiceAccount", name, {}),
      systemObject("v1", "ConfigMap", name, { data: files }),
      ...(token ? [systemObject("v1", "Secret", name, { stringData: { token } })] : []),
    ],
    volumes: [settings.volume, ...(audience ? [{ name: "token", projected }] : [])],
    container: {
      env: [
        ...settings.env,
        ...(tokenVariable ? [{ name: tokenVariable, valueFrom: { secretKeyRef: { name, key: "token" } } }] : []),
      ],
      volumeMounts: [
        settings.mount,
        ...(audience ? [{ name: "token", mountPath: posix.dirname(TOKEN_FILE), readOnly: true }] : []),
      ],
    },
  };
}

/** These are the cloud's own programs, and read its metadata service, which the pod network is kept from. */
export function workload(
  kind: "Deployment" | "DaemonSet",
  name: string,
  revision: string,
  pod: JsonObject,
): KubeObject {
  const labels = { "app.kubernetes.io/name": name };
  const template = {
    metadata: { labels, annotations: { "bootkeel/settings": revision } },
    spec: { hostNetwork: true, dnsPolicy: "Default", ...pod },
  };
  return systemObject("apps/v1", kind, name, { spec: { selector: { matchLabels: labels }, template } }, labels);
}

/** On a controller, so that no worker ever holds the component's credentials. */
export function controllerDeployment(
  access: Access,
  containers: readonly JsonObject[],
  volumes: readonly JsonObject[] = [],
): KubeObject {
  const controllers = roleLabel("control-plane");
  const securityContext = { allowPrivilegeEscalation: false, capabilities: { drop: ["ALL"] } };
  return workload("Deployment", access.name, access.revision, {
    serviceAccountName: access.name,
    priorityClassName: "system-cluster-critical",
    nodeSelector: { [controllers]: "" },
    tolerations: [{ key: controllers, operator: "Exists" }],
    containers: containers.map((container) => ({ ...container, securityContext })),
    volumes: [...access.volumes, ...volumes],
  });
}
