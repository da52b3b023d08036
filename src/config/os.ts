import type { MachineSettings } from "./cluster.ts";
import type { IgnitionSystem } from "./first-boot.ts";
import type { Filled } from "./scalars.ts";

const DEFAULTS = {
  name: "fedora-coreos",
  stream: "stable",
  architecture: "amd64",
  updates: "auto",
  authorizedKeys: [],
  kernelArguments: [],
} as const;

export type Os = Filled<NonNullable<MachineSettings["os"]>, keyof typeof DEFAULTS>;

/** What differs between the systems that Bootkeel installs. What takes code is in a table of its own, by the same names. */
interface System {
  readonly title: string;
  /** By stream, the newest Ignition specification that it reads, where Bootkeel can write a newer one. */
  readonly newestIgnition?: Readonly<Record<string, string>>;
  /** What a network install needs besides the kernel and the initrd. */
  readonly netbootImage: "rootfs" | "install";
  readonly networkManager: "NetworkManager" | "networkd";
  /** Where it looks for its config under QEMU. */
  readonly fwCfgName: string;
}

export const SYSTEMS: Readonly<Record<IgnitionSystem, System>> = {
  "fedora-coreos": {
    title: "Fedora CoreOS",
    netbootImage: "rootfs",
    networkManager: "NetworkManager",
    fwCfgName: "opt/com.coreos/config",
  },
  flatcar: {
    title: "Flatcar",
    newestIgnition: { stable: "3.5.0", beta: "3.5.0", alpha: "3.5.0", lts: "3.4.0" },
    netbootImage: "install",
    networkManager: "networkd",
    fwCfgName: "opt/org.flatcar-linux/config",
  },
};

/** The account that both systems come with. */
export const LOGIN_USER = "core";

export function osOf({ os }: MachineSettings): Os {
  return { ...DEFAULTS, ...os };
}

export function usesIgnition(os: Os): os is Os & { readonly name: IgnitionSystem } {
  return Object.hasOwn(SYSTEMS, os.name);
}

/** For the platforms that install a system, whose checks refuse any other. */
export function installedSystem(os: Os): IgnitionSystem {
  if (!usesIgnition(os)) throw new TypeError(`${os.name} cannot be installed`);
  return os.name;
}
