import { BootkeelError } from "../../base/errors.ts";
import { CA_NAMES, type CaName, isCaName } from "../../config/cluster.ts";
import type { KeyName, Pki } from "../../pki/pki.ts";
import { firstCertificate } from "../../pki/user-authority.ts";
import type { Session } from "../session/types.ts";
import type { RotateTarget } from "./target.ts";

export interface Work {
  readonly leaves: boolean;
  readonly admin: boolean;
  /** Replaced in stages. */
  readonly keys: readonly KeyName[];
  readonly resumes: boolean;
}

type Context = Pick<Session, "loaded" | "values" | "task">;

const NOTHING: Work = { leaves: false, admin: false, keys: [], resumes: false };

/** What a target comes to. Asking again for a rotation that is under way resumes it. */
export function workFor(target: RotateTarget, pki: Pki, context: Context): Work {
  if (target.what === "certificates") return { ...NOTHING, leaves: true };
  if (target.what === "admin") return { ...NOTHING, admin: true };
  const { rotation } = pki;
  const keys = keysOf(target, pki, context);
  if (rotation && keys.every((key) => rotation.keys.includes(key))) {
    return { ...NOTHING, keys: rotation.keys, resumes: true };
  }
  if (rotation) {
    throw new BootkeelError("rotate.under-way", `a rotation of ${keysText(rotation.keys)} is under way`, {
      fix: "Finish it first, with `bootkeel rotate resume`.",
    });
  }
  // With none under way, resuming only converges, which is all that a run killed in its last moment has left.
  return { ...NOTHING, admin: target.what === "all", keys };
}

function keysOf(target: RotateTarget, pki: Pki, context: Context): readonly KeyName[] {
  if (target.what === "ca") return target.names?.length ? target.names : replaceableAuthorities(pki, context);
  if (target.what === "all") return [...replaceableAuthorities(pki, context), "service-account", "encryption"];
  return target.what === "service-account" || target.what === "encryption" ? [target.what] : [];
}

function replaceableAuthorities(pki: Pki, { loaded, values, task }: Context): CaName[] {
  return CA_NAMES.filter((name) => {
    const own = loaded.cluster.security.authorities[name];
    if (!own || pki.rotation?.keys.includes(name)) return true;
    if (firstCertificate(values.text(own.cert)) !== pki.authorities[name].current.cert) return true;
    const message = `The ${name} CA is your own, and stays. To replace it, put its successor in the file.`;
    task.emit({ type: "warning", message });
    return false;
  });
}

function keysText(keys: readonly KeyName[]): string {
  const authorities = keys.filter(isCaName);
  const list = new Intl.ListFormat("en-GB");
  const some = authorities.length > 0 ? [`the ${list.format(authorities)} CA${authorities.length > 1 ? "s" : ""}`] : [];
  return list.format([
    ...(authorities.length === CA_NAMES.length ? ["every CA"] : some),
    ...keys.filter((key) => !isCaName(key)).map((key) => `the ${key} key`),
  ]);
}

export function describeWork({ leaves, admin, keys, resumes }: Work): string[] {
  const verb = resumes ? "Finish replacing" : "Replace";
  const effects = [
    leaves && "Issue every certificate again, with a new key. The CAs stay, so the old ones work until they expire.",
    admin && "Give the administrator a new identity. Its earlier kubeconfigs stop working at once.",
    keys.length > 0 && `${verb} ${keysText(keys)}, in three stages: trust both, use the new, drop the old.`,
    (leaves || keys.length > 0) && "Restart the components that use them, one machine at a time.",
    (keys.includes("kubernetes") || keys.includes("service-account")) &&
      "Roll every Deployment, DaemonSet and StatefulSet whose pods hold a service-account token.",
    keys.includes("kubernetes") && "Every kubeconfig that was handed out stops working in the second stage.",
    keys.includes("service-account") && "Service-account tokens that were copied out of the cluster stop working.",
    keys.includes("encryption") && "Write every Secret again, with the new key.",
  ];
  const lines = effects.filter((effect) => effect !== false);
  return lines.length > 0 ? lines : ["No key is left to replace. Check that every machine has the present ones."];
}
