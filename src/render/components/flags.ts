import type { Flags } from "../../config/cluster.ts";
import { flagName, itemsOf, policyFor } from "../../config/settings/policy.ts";

export type OwnFlags = Readonly<Record<string, string | number | boolean | readonly string[] | undefined>>;

type Joiner = (ours: readonly string[], users: readonly string[]) => readonly string[];

const unique = (items: readonly string[]): string[] => [...new Set(items)];
const items = (values: readonly string[]): string[] => values.flatMap(itemsOf);

const asSet: Joiner = (ours, users) => [unique(items([...ours, ...users])).join(",")];
const asRepeated: Joiner = (ours, users) => unique([...ours, ...users]);

/** Items such as `Gate=true` or `memory.available<1Gi`, where the user's replaces Bootkeel's of the same key. */
const asKeyed: Joiner = (ours, users) => {
  const byKey = new Map(items([...ours, ...users]).map((item) => [item.replace(/[<=].*/, ""), item]));
  return [[...byKey.values()].join(",")];
};

/** A listener on every address takes the place of those on its port, beside which it could not bind. */
const asListeners: Joiner = (ours, users) => {
  const ports = items(users).flatMap((url) => /\/\/(?:0\.0\.0\.0|\[::\])(:\d+)$/.exec(url)?.[1] ?? []);
  return asSet(
    items(ours).filter((url) => !ports.some((port) => url.endsWith(port))),
    users,
  );
};

/** How the user's value joins Bootkeel's, for each flag whose policy is that it adds. Named as policies are. */
const JOINERS: Readonly<Record<string, Joiner>> = {
  "api-audiences authorization-always-allow-paths enable-admission-plugins": asSet,
  "requestheader-allowed-names requestheader-*-headers requestheader-extra-headers-prefix": asSet,
  "eviction-hard feature-gates": asKeyed,
  "listen-client-urls listen-metrics-urls": asListeners,
  "service-account-issuer service-account-key-file tls-sni-cert-key": asRepeated,
};

/** Sorted `--name=value` words. The user's flags replace Bootkeel's of the same name, or add to them. */
export function flagWords(own: OwnFlags, user: Flags = {}): string[] {
  const merged = new Map(Object.entries(own).map(([name, value]) => [name, [value ?? []].flat().map(String)]));
  for (const [written, value] of Object.entries(user)) {
    const name = merged.has(flagName(written)) ? flagName(written) : written;
    const [ours = [], users] = [merged.get(name), [value].flat()];
    merged.set(name, [...((ours.length > 0 && policyFor(JOINERS, name)?.(ours, users)) || users)]);
  }
  return [...merged.keys()].sort().flatMap((name) => (merged.get(name) ?? []).map((value) => `--${name}=${value}`));
}
