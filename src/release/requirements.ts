import type { Release } from "./release.ts";

/** What a release's programs need of a machine. They bring every other library along. */
interface HostRequirements {
  /** The lowest version of glibc. */
  readonly glibc: string;
  /** Shared libraries, by file name. */
  readonly libraries: readonly string[];
}

export const HOST_REQUIREMENTS: Readonly<Record<Release["origin"], HostRequirements>> = {
  // Debian 13's runc sets both.
  packages: { glibc: "2.38", libraries: ["libseccomp.so.2"] },
  // Node.js sets both: runc, the CNI plugins and the chosen build of containerd are static.
  upstream: { glibc: "2.28", libraries: ["libstdc++.so.6"] },
};
