export interface ImageReference {
  /** With its registry, as containerd spells it. */
  readonly name: string;
  readonly tag?: string;
  readonly digest?: string;
}

const REFERENCE =
  /^(?:([\w-]+(?:\.[\w-]+)+(?::\d+)?|[\w-]+:\d+|localhost|\[[\da-f:]+\](?::\d+)?)\/)?([a-z0-9][a-z0-9._/-]*)(?::(\w[\w.-]*))?(?:@(sha256:[0-9a-f]{64}))?$/;

/** Reads a pod's `image` as a container runtime does: `nginx` is `docker.io/library/nginx:latest`. */
export function parseReference(written: string): ImageReference | undefined {
  const [, host = "docker.io", path, tag, digest] = REFERENCE.exec(written) ?? [];
  if (path === undefined || path.split("/").some((part) => !/^[a-z0-9]/.test(part))) return undefined;
  const registry = host === "index.docker.io" ? "docker.io" : host;
  const library = registry === "docker.io" && !path.includes("/") ? "library/" : "";
  return { name: `${registry}/${library}${path}`, tag: tag ?? (digest ? undefined : "latest"), digest };
}
