import { type Assembly, into } from "../assemble/recipes.ts";

/** An addon's image that the `packages` source can assemble, with its programs where upstream's has them. */
export interface AddonImageEntry {
  readonly upstream: string;
  /** Its first package gives the image its version. */
  readonly recipe: Assembly;
  /** What to ask conda-forge for. */
  readonly condaSpec?: string;
}

export const ADDON_IMAGES = {
  traefik: {
    upstream: "docker.io/library/traefik:v3.7.9",
    recipe: { debian: ["libc6"], conda: ["traefik"], executables: into("usr/local/bin", "bin", "traefik") },
    condaSpec: "traefik=3.7",
  },
  prometheus: {
    upstream: "quay.io/prometheus/prometheus:v3.5.0",
    recipe: {
      debian: ["prometheus", "promtool", "libc6"],
      conda: [],
      executables: into("bin", "usr/bin", "prometheus promtool"),
    },
  },
  "node-exporter": {
    upstream: "quay.io/prometheus/node-exporter:v1.10.2",
    recipe: {
      debian: ["prometheus-node-exporter", "libc6"],
      conda: [],
      executables: { "bin/node_exporter": "usr/bin/prometheus-node-exporter" },
    },
  },
} as const satisfies Record<string, AddonImageEntry>;
