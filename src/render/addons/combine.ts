import { sha256 } from "../../base/digest.ts";
import { BadInput, type BootkeelError } from "../../base/errors.ts";
import type { AddonOptions } from "../../config/cluster.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { withPatch } from "../patch.ts";
import type { BuiltinAddon } from "./addon.ts";
import { identityOf, tidied } from "./normalize.ts";
import { type AddonObject, CONCEALED, isSecret, type ResolvedAddon } from "./resolved.ts";
import { differingPaths, stableDigest } from "./varying.ts";

export const HELM_HOOK = "helm.sh/hook";
const LEVELS = ["privileged", "baseline", "restricted"] as const;

/** An addon with the objects that its sources gave. */
export interface Draft extends Omit<BuiltinAddon, "leaves" | "manifests" | "chart" | "objects"> {
  readonly where: string;
  readonly secret: boolean;
  readonly objects: readonly KubeObject[];
  /** The same from a second rendering of its chart. */
  readonly again?: readonly KubeObject[];
}

/** The draft with its Namespace, and with its objects placed and patched. Addons may share a namespace. */
export function fitted(draft: Draft, all: readonly Draft[]): Draft {
  const fit = (written: readonly KubeObject[]): KubeObject[] => {
    const namespace = namespaceOf(draft, all);
    const others = written.filter((object) => !namespace || !isNamespace(object, namespace.metadata.name));
    const objects = tidied([...(namespace ? [namespace] : []), ...others], draft.namespace ?? "default");
    const patches = draft.patches ?? [];
    const patched = patches.reduce((current, patch, index) => withAddonPatch(draft, current, patch, index), objects);
    return patches.length > 0 ? tidied(patched, draft.namespace ?? "default") : patched;
  };
  return { ...draft, objects: fit(draft.objects), again: draft.again && fit(draft.again) };
}

function namespaceOf({ namespace: name }: Draft, all: readonly Draft[]): KubeObject | undefined {
  if (name === undefined) return undefined;
  const level = LEVELS.find((each) => all.some((other) => other.namespace === name && other.podSecurity === each));
  const written = all.flatMap(({ objects }) => objects).find((object) => isNamespace(object, name));
  if (!written && !level && isSystemNamespace(name)) return undefined;
  const labels = { ...written?.metadata.labels, ...(level && { "pod-security.kubernetes.io/enforce": level }) };
  return { apiVersion: "v1", kind: "Namespace", metadata: { ...written?.metadata, name, labels } };
}

export function isSystemNamespace(name: string): boolean {
  return ["default", "kube-system", "kube-public", "kube-node-lease"].includes(name);
}

function isNamespace({ apiVersion, kind, metadata }: KubeObject, name: string): boolean {
  return apiVersion === "v1" && kind === "Namespace" && metadata.name === name;
}

function withAddonPatch(
  draft: Draft,
  objects: KubeObject[],
  wanted: AddonOptions["patches"][number],
  index: number,
): KubeObject[] {
  const fail = (reason: string): BootkeelError =>
    refusal(draft, "addon.bad-patch", `patches[${index}] cannot be applied: ${reason}`, {
      fix: "Correct the patch. Without it, `bootkeel render --out DIR` writes the objects that it applies to.",
    });
  const isTarget = ({ kind, metadata }: KubeObject): boolean =>
    kind.toLowerCase() === wanted.kind.toLowerCase() && (wanted.name ?? metadata.name) === metadata.name;
  if (!objects.some(isTarget)) throw fail(`it has no ${wanted.kind} ${wanted.name ?? ""}`.trim());
  return objects.map((object) => (isTarget(object) ? (withPatch(object, wanted.patch, fail) as KubeObject) : object));
}

/** Orders the addons, and refuses those that would undo each other or Bootkeel's `system` objects. */
export function combined(drafts: readonly Draft[], system: readonly KubeObject[]): ResolvedAddon[] {
  const ordered: ResolvedAddon[] = [];
  const visited = new Set<Draft>();
  const visit = (draft: Draft): void => {
    if (visited.has(draft)) return;
    visited.add(draft);
    const earlier = drafts.filter(({ name }) => draft.after?.includes(name));
    earlier.forEach(visit);
    ordered.push(resolved(draft, earlier));
  };
  drafts.forEach(visit);

  const owners = new Map(system.map((object) => [identityOf(object), { name: "Bootkeel itself", digest: "" }]));
  for (const addon of ordered) {
    for (const entry of addon.objects) {
      const owner = owners.get(identityOf(entry.object));
      const digest = stableDigest(entry);
      owners.set(identityOf(entry.object), { name: `the addon ${addon.name}`, digest });
      if (!owner || owner.digest === digest) continue;
      const { kind, metadata } = entry.object;
      throw refusal(
        addon,
        "addon.clash",
        `it has the ${kind} ${metadata.name}, which ${owner.name} defines otherwise`,
        {
          fix:
            kind === "ConfigMap" && metadata.name === "coredns"
              ? "To change the Corefile, set network.dns."
              : "Keep one of the two, and change it with a patch.",
        },
      );
    }
  }
  return ordered;
}

function resolved(draft: Draft, earlier: readonly Draft[]): ResolvedAddon {
  const { name, where, secret, early = false, wait = true, prune = "safe" } = draft;
  const entries = draft.objects.map((object, index): AddonObject => {
    const varying = draft.again ? differingPaths(object, draft.again[index]) : [];
    const twin = draft.again?.[index] ?? object;
    if (isHook(object) || (identityOf(twin) === identityOf(object) && varying.every((path) => path.length > 0))) {
      return { object, varying };
    }
    throw refusal(draft, "addon.unstable", `its chart names a ${object.kind} differently at each rendering`, {
      fix: "Set the chart's value for that name.",
    });
  });
  return {
    ...{ name, where, secret, early, wait, prune },
    after: earlier.map((each) => each.name),
    objects: entries.filter(({ object }) => !isHook(object)),
    hooks: draft.objects.filter(isHook),
    revision: sha256(entries.map(withoutPlaceholders).map(stableDigest).join()).slice(0, 16),
  };
}

/** A placeholder holds its secret's digest, and the revision is public. Plans compare the Secret itself. */
function withoutPlaceholders(entry: AddonObject): AddonObject {
  if (!isSecret(entry.object)) return entry;
  const data = Object.entries(entry.object.data ?? {}).filter(([, value]) => !String(value).startsWith(CONCEALED));
  return { ...entry, object: { ...entry.object, data: Object.fromEntries(data) } };
}

function isHook({ metadata }: KubeObject): boolean {
  return metadata.annotations?.[HELM_HOOK] !== undefined;
}

export function refusal(
  { name, where }: Pick<Draft, "name" | "where">,
  code: string,
  message: string,
  details: { readonly fix: string; readonly evidence?: readonly string[] },
): BootkeelError {
  return new BadInput(code, `addon ${name}: ${message}`, { ...details, where });
}
