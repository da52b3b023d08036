import { hasStatus, type KubeClient } from "../../kube/client.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { groupOf } from "../../render/addons/tidy.ts";
import type { ObjectReference } from "../step.ts";

export interface Resource {
  readonly name: string;
  readonly kind: string;
  readonly namespaced: boolean;
  readonly verbs: readonly string[];
}

interface Group {
  readonly preferredVersion: { readonly groupVersion: string };
}

/** Finds objects through the API's discovery, since a custom kind chooses its own plural and scope. */
export class Resources {
  readonly client: KubeClient;
  readonly #lists = new Map<string, Promise<readonly Resource[]>>();

  constructor(client: KubeClient) {
    this.client = client;
  }

  /** Undefined while the API does not serve the kind. The object is as that path takes it. */
  async locate<T extends ObjectReference>(object: T): Promise<{ path: string; object: T } | undefined> {
    const resource = (await this.of(object.apiVersion)).find(({ kind }) => kind === object.kind);
    if (!resource) return undefined;
    const { namespace = "default", ...metadata } = object.metadata;
    const path = `${collectionOf(object.apiVersion, resource, namespace)}/${encodeURIComponent(metadata.name)}`;
    return { path, object: resource.namespaced ? object : { ...object, metadata } };
  }

  /** The stored object, even if its version is no longer served. */
  async get(reference: ObjectReference): Promise<KubeObject | undefined> {
    const found = (await this.locate(reference)) ?? (await this.#inPreferredVersion(reference));
    return found && this.client.get<KubeObject>(found.path);
  }

  of(apiVersion: string): Promise<readonly Resource[]> {
    const list =
      this.#lists.get(apiVersion) ??
      this.client.request<{ resources: Resource[] }>("GET", rootOf(apiVersion)).then(
        ({ resources }) => resources.filter(({ name }) => !name.includes("/")),
        (error: unknown) => {
          // 503 is an aggregated API whose server is down.
          if (hasStatus(error, 404, 503)) return [];
          throw error;
        },
      );
    this.#lists.set(apiVersion, list);
    return list;
  }

  /** The preferred version of every group. */
  async apiVersions(): Promise<string[]> {
    const { groups } = await this.client.request<{ groups: Group[] }>("GET", "/apis");
    return ["v1", ...groups.map((group) => group.preferredVersion.groupVersion)];
  }

  async #inPreferredVersion(reference: ObjectReference): ReturnType<typeof this.locate<ObjectReference>> {
    const name = groupOf(reference);
    const group = name ? await this.client.get<Group>(`/apis/${name}`) : undefined;
    return group && this.locate({ ...reference, apiVersion: group.preferredVersion.groupVersion });
  }
}

export function collectionOf(apiVersion: string, { name, namespaced }: Resource, namespace: string): string {
  return `${rootOf(apiVersion)}${namespaced ? `/namespaces/${encodeURIComponent(namespace)}` : ""}/${name}`;
}

function rootOf(apiVersion: string): string {
  return `${apiVersion.includes("/") ? "/apis" : "/api"}/${apiVersion}`;
}
