import { isJsonObject, type Json, type JsonObject } from "../../../base/json.ts";
import { documentIn, textAt } from "../kubeadm/documents.ts";
import { type Findings, refusal } from "./findings.ts";

const URL_WITH_PASSWORD = /\/\/[^\s/@]*:[^\s/@]*@/;
const SECRET_NAME = /(pass(word|wd)?|secret|token|key|credentials?)$/i;

/** Whether a flag's or a variable's value should stay out of a file that is committed. */
export function looksSecret(name: string, value: string): boolean {
  const isHarmless = /^(true|false|\d{1,6}[a-z]{0,2}|\/[\w./,:*-]*|)$/.test(value);
  return URL_WITH_PASSWORD.test(value) || (SECRET_NAME.test(name) && !isHarmless);
}

/** Variables and kubeadm's extra flags are both a `name` and a `value`. */
function holdsSecret(value: Json | undefined): boolean {
  if (typeof value !== "object" || value === null) return URL_WITH_PASSWORD.test(String(value));
  const isPair = isJsonObject(value) && typeof value.name === "string" && typeof value.value === "string";
  return isPair ? looksSecret(String(value.name), String(value.value)) : Object.values(value).some(holdsSecret);
}

/** The state keeps these objects in the clear, and kubeadm copies a proxy's password into kube-proxy's DaemonSet. */
export function* exposures(replaced: readonly JsonObject[]): Findings {
  for (const object of replaced) {
    if (!holdsSecret([object, documentIn(textAt(object, "data.ClusterConfiguration")) ?? null])) continue;
    const where = `${object.kind} ${textAt(object, "metadata.name")} in kube-system`;
    const message = "it seems to hold a password, and the state folder would keep it unencrypted for `adopt --undo`";
    yield refusal(where, message, "Take that out with `kubectl edit`. kube-proxy needs no HTTP proxy, for one.");
  }
}
