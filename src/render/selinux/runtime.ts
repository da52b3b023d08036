import { assignments } from "../../base/shell.ts";
import confine from "./confine.sh?raw";
import policy from "./policy.sh?raw";

export const CONFINE_PATH = "/opt/bootkeel/confine-pods";

/** config.toml imports `pattern`. A link there leads to `path` on a machine whose policy can confine pods. */
export const SELINUX_DROP_IN = {
  path: "/etc/containerd/selinux.toml",
  pattern: "/run/containerd/selinux*.toml",
} as const;

const HEAD = `#!/bin/sh
# Usage: confine-pods CONTAINERD
# Runs before containerd. Where the SELinux policy can confine pods, it labels containerd and has it label them.
`;

const NAMES = assignments({ drop_in: SELINUX_DROP_IN.path, link: SELINUX_DROP_IN.pattern.replace("*", "") });

/** It runs on the machine, whose policy render cannot know, and which may gain or lose its container types. */
export const CONFINE: string = [HEAD, NAMES, policy, confine].join("\n");
