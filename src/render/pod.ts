import type { JsonObject } from "../base/json.ts";
import type { ComponentSettings } from "../config/cluster.ts";

export const MANAGED_BY = { "app.kubernetes.io/managed-by": "bootkeel" } as const;

export interface HostMount {
  readonly name: string;
  readonly hostPath: string;
  /** The same as `hostPath` when absent. */
  readonly mountPath?: string;
  readonly type?: "Directory" | "DirectoryOrCreate" | "File";
  readonly writable?: boolean;
}

export function userMounts({ volumes }: ComponentSettings): HostMount[] {
  return volumes.map(({ hostPath, mountPath, readOnly }, index) => ({
    name: `extra-${index}`,
    hostPath,
    mountPath,
    writable: !readOnly,
  }));
}

export function volumesOf(mounts: readonly HostMount[]): JsonObject[] {
  return mounts.map(({ name, hostPath, type }) => ({ name, hostPath: { path: hostPath, ...(type && { type }) } }));
}

export function volumeMountsOf(mounts: readonly HostMount[]): JsonObject[] {
  return mounts.map(({ name, hostPath, mountPath, writable }) => ({
    name,
    mountPath: mountPath ?? hostPath,
    readOnly: !writable,
  }));
}

/** Readiness is noticed within a second; a restart takes ten minutes without a start, or 80 s without life. */
export function probes(target: JsonObject, paths: { readonly live: string; readonly ready: string }): JsonObject {
  const probe = (path: string, periodSeconds: number, failureThreshold: number): JsonObject => ({
    httpGet: { ...target, path },
    periodSeconds,
    timeoutSeconds: 15,
    failureThreshold,
  });
  return {
    startupProbe: probe(paths.live, 1, 600),
    readinessProbe: probe(paths.ready, 1, 3),
    livenessProbe: probe(paths.live, 10, 8),
  };
}

/** The kubelet expands `$(NAME)` in commands, and reads `$$` as `$`. */
export function literalWords(words: readonly string[]): string[] {
  return words.map((word) => word.replaceAll("$", "$$$$"));
}

/** A container's `env`, without the variables that have no value. */
export function variables(values: Readonly<Record<string, string | number | undefined>>): JsonObject[] {
  return Object.entries(values).flatMap(([name, value]) => (value === undefined ? [] : [{ name, value: `${value}` }]));
}
