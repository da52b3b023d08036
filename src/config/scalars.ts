/** Such as `90s`, `10m`, `8h` or `30d`. */
export type Duration = string;

/** One value, or one of each address family with the primary first. */
export type OneOrTwo = string | readonly [string, string];

export type SecretSource = { readonly env: string } | { readonly file: string };

export type TextOrSecret = string | SecretSource;

export type Role = "control-plane" | "worker" | "etcd";

export const CA_NAMES = [
  "root",
  "kubernetes",
  "kubelet-serving",
  "etcd",
  "front-proxy",
  "service-serving",
  "ingress",
] as const;
export type CaName = (typeof CA_NAMES)[number];

export function isCaName(name: string): name is CaName {
  return CA_NAMES.some((each) => each === name);
}

/** Before a channel's key, whose 32 bytes follow in base64url. */
export const CHANNEL_KEY_PREFIX = "ed25519:";

/** A section once the keys whose defaults depend on other keys have their values. */
export type Filled<Section, Keys extends keyof Section> = Section & Required<Pick<Section, Keys>>;
