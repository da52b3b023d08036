import type { JsonObject } from "../../base/json.ts";
import type { Secret } from "../../base/secret.ts";
import type { AddonOptions, Chart, Cluster } from "../../config/cluster.ts";
import type { Machine } from "../../config/machine.ts";
import type { KubeObject } from "../../kube/objects.ts";
import type { LeafRequest } from "../../pki/credentials.ts";
import type { Context } from "../context.ts";

export interface AddonContext extends Context {
  /**
   * A placeholder for a value of a Secret's `stringData`, so that a plan needs no key. It is filled in when applied.
   */
  conceal(secret: Secret): string;
}

/** A file of YAML or JSON objects. Without `sha256`, its digest is pinned at first use. */
export interface ManifestUrl {
  readonly url: string;
  readonly sha256?: string;
}

/**
 * An addon of Bootkeel's own. Its images are the ones that its pods name: each is pinned and bundled, and with the
 * `packages` source those in `ADDON_IMAGES` are replaced by assembled ones.
 */
export interface BuiltinAddon extends Partial<AddonOptions> {
  /** A DNS label. */
  readonly name: string;
  /** It is made, and given to the objects that name none. */
  readonly namespace?: string;
  readonly podSecurity?: Cluster["security"]["podSecurity"]["level"];
  /** Applied and ready first, where they are turned on. */
  readonly after?: readonly string[];
  /**
   * Nodes are of no use without it, so it is applied before they are waited for: a pod network, a cloud's controller.
   */
  readonly early?: boolean;
  /** Certificates to issue. `context.credentials.leaf(id)` then has them. */
  leaves?(machines: readonly Machine[]): readonly LeafRequest[];
  manifests?(context: AddonContext): readonly ManifestUrl[];
  chart?(context: AddonContext): Chart & { readonly values: JsonObject };
  /** Every object of the addon. `fetched` holds those of its manifests and chart, to be fitted to the cluster. */
  objects(context: AddonContext, fetched: readonly KubeObject[]): readonly KubeObject[];
}
