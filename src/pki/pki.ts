import { BootkeelError } from "../base/errors.ts";
import type { Secret } from "../base/secret.ts";
import type { CaName, Security } from "../config/cluster.ts";
import type { Credentials, KeyPair, LeafRequest, TokenTrust } from "./credentials.ts";

export type KeyAlgorithm = Security["keyAlgorithm"];

export const ADMIN_LEAF = "admin";

/** A key, with room to replace it in stages. At most one of `next` and `previous` is present. */
export interface Rotating<T> {
  /** The one that signs or encrypts. */
  readonly current: T;
  /** Trusted, and not yet in use. */
  readonly next?: T;
  /** No longer in use, and still trusted. */
  readonly previous?: T;
}

/** Dates are ISO text kept beside the certificate, so that nothing has to parse it. */
export interface Certificate extends KeyPair {
  readonly notAfter: string;
}

export interface Leaf extends Certificate {
  readonly request: Required<Omit<LeafRequest, "id">>;
  /** The digest of the signer's key. */
  readonly signer: string;
  readonly algorithm: KeyAlgorithm;
  readonly issued: string;
  readonly lifetimeMs: number;
}

export interface SigningKey {
  /** PEM. */
  readonly publicKey: string;
  readonly key: Secret;
}

export interface EncryptionKey {
  /** Stored with each value in etcd, to say which key opens it. */
  readonly name: string;
  readonly key: Secret;
}

export interface FormerProviders {
  /** An EncryptionConfiguration's list of providers, as JSON. */
  readonly providers: Secret;
  /** kubeadm's objects that the takeover replaces or deletes, as JSON. Their flags and variables may hold passwords. */
  readonly objects: Secret;
  /** Whether the providers still store Secrets, only open them, or are just kept for the way back. */
  readonly use: "write" | "read" | "none";
}

/** The keys that are replaced in stages. */
export type KeyName = CaName | "service-account" | "encryption";

/** A rotation that has begun and not yet ended. */
export interface Rotation {
  readonly keys: readonly KeyName[];
  readonly stage: "trust-both" | "use-new" | "drop-old";
  /** When every machine was first seen to have this stage. Pods made since then have it too. */
  readonly reached?: string;
  /** This stage is complete, and the operator chose to stop after it. */
  readonly paused?: boolean;
}

/** Every key and certificate of one cluster. */
export interface Pki {
  readonly authorities: Readonly<Record<CaName, Rotating<Certificate>>>;
  readonly leaves: Readonly<Record<string, Leaf>>;
  readonly serviceAccount: Rotating<SigningKey>;
  readonly encryption: Rotating<EncryptionKey>;
  /** A restored backup's, which only decrypt, until its Secrets have been written again. */
  readonly restoredKeys?: readonly EncryptionKey[];
  /** In an adopted cluster: how its API servers stored Secrets before. */
  readonly former?: FormerProviders;
  /** Made from `encryption`, and kept so that its digest is known while the keys are locked away. */
  readonly encryptionConfig: Secret;
  readonly adminUser: string;
  readonly rotation?: Rotation;
  /** Where machines join with tokens. `root` is the digest of the key that the token key was derived from. */
  readonly tokens?: TokenTrust & { readonly root: string };
}

export interface PkiChange {
  /** A leaf's id, `ca/<name>`, `service-account` or `encryption`. */
  readonly id: string;
  /** Follows the id in a sentence: "gains api.example.test". */
  readonly reason: string;
}

/** Oldest first, so that a change of signer leaves a bundle's text as it was. */
export function trusted<T>({ previous, current, next }: Rotating<T>): T[] {
  return [previous, current, next].filter((key) => key !== undefined);
}

export function credentialsOf(pki: Pki): Credentials {
  return {
    authority: (name) => ({
      bundle: trusted(pki.authorities[name])
        .map(({ cert }) => cert)
        .join(""),
      signer: pki.authorities[name].current,
    }),
    leaf: (id) => {
      const leaf = pki.leaves[id];
      if (leaf) return leaf;
      throw new BootkeelError("pki.leaf-missing", `the state holds no certificate ${id}`, {
        fix: "Run `bootkeel apply`, which issues what is missing.",
      });
    },
    serviceAccount: {
      publicKeys: trusted(pki.serviceAccount)
        .map(({ publicKey }) => publicKey)
        .join(""),
      signingKey: pki.serviceAccount.current.key,
    },
    adminUser: pki.adminUser,
    encryptionConfig: pki.encryptionConfig,
    tokens: pki.tokens,
  };
}
