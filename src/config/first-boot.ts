export const IGNITION_SYSTEMS = ["fedora-coreos", "flatcar"] as const;

export type IgnitionSystem = (typeof IGNITION_SYSTEMS)[number];

/** The last two have no Ignition, and only clouds offer them. */
export const OS_NAMES = ["fedora-coreos", "flatcar", "debian", "ubuntu"] as const;

export const STREAMS: Readonly<Record<IgnitionSystem, readonly string[]>> = {
  "fedora-coreos": ["stable", "testing", "next"],
  flatcar: ["stable", "beta", "alpha", "lts"],
};

export const BOOT_DEFAULTS = { secrets: "ssh", tokenLifetime: "24h" } as const;
