import { Secret } from "../../base/secret.ts";
import type { UserValues } from "../../config/loaded.ts";
import type { TextOrSecret } from "../../config/scalars.ts";
import type { Release } from "../../release/release.ts";
import { canonical } from "../../state/format.ts";
import type { RecordedValues, RenderInput } from "../input.ts";

/**
 * What a controller keeps so that it can render the cluster for another release. With the public part of its copy of
 * the state, that is all of render's input but the secrets, which an update never changes.
 */
export interface SavedInput extends Omit<RenderInput, "values" | "credentials" | "agentCode" | "operator"> {
  readonly version: 1;
  readonly values: RecordedValues;
}

export function savedInputOf(input: RenderInput): SavedInput {
  const { cluster, machines, release, podRanges, linkMtu, sharesKernel, lockText, boot, operator } = input;
  const values = operator?.values ?? {};
  return { version: 1, cluster, machines, release, podRanges, linkMtu, sharesKernel, lockText, boot, values };
}

/**
 * So that `apply`, the operator and a node controller render the same for one release, the file's spelling of the
 * version goes, and so does the order of the release's keys, which the API server does not keep.
 */
export function atRelease<Input extends Pick<RenderInput, "cluster">>(
  input: Input,
  release: Release,
): Input & Pick<RenderInput, "release"> {
  const kubernetes = { ...input.cluster.kubernetes, version: release.kubernetes };
  return { ...input, release: JSON.parse(canonical(release)), cluster: { ...input.cluster, kubernetes } };
}

/** What `work` asks of `values`. Values that it does not ask for, such as a CA's key, are left out. */
export function recordValues(values: UserValues, work: (values: UserValues) => void): RecordedValues {
  const recorded = new Map<string, RecordedValues[string]>();
  const text = (value: TextOrSecret): string => {
    if (typeof value !== "string") recorded.set(JSON.stringify(value), values.text(value));
    return values.text(value);
  };
  const secret = (value: TextOrSecret): Secret => {
    const [key, { digest }] = [JSON.stringify(value), values.secret(value)];
    if (typeof value !== "string" && !recorded.has(key)) recorded.set(key, { sha256: digest });
    return new Secret(digest, () => text(value));
  };
  const certificates = (value: TextOrSecret): string => {
    if (typeof value !== "string") recorded.set(certificatesKey(value), values.certificates(value));
    return values.certificates(value);
  };
  work({ text, secret, certificates });
  return Object.fromEntries(recorded);
}

export function replayValues(recorded: RecordedValues): UserValues {
  const found = (value: TextOrSecret, key: string): string => {
    const text = typeof value === "string" ? value : recorded[key];
    if (typeof text !== "string") throw new TypeError(`${key} was not recorded as text`);
    return text;
  };
  const text = (value: TextOrSecret): string => found(value, JSON.stringify(value));
  const secret = (value: TextOrSecret): Secret => {
    const entry = recorded[JSON.stringify(value)];
    return typeof entry === "object" ? new Secret(entry.sha256, () => text(value)) : Secret.of(text(value));
  };
  return { text, secret, certificates: (value) => found(value, certificatesKey(value)) };
}

/** Apart from the reference's own entry, since one file may be given as both a certificate and its key. */
function certificatesKey(value: TextOrSecret): string {
  return `certificates of ${JSON.stringify(value)}`;
}
