/** A Matchbox profile's `boot`. */
export interface BootEntry {
  readonly kernel: string;
  readonly initrd: readonly string[];
  readonly args: readonly string[];
}

/** Makes iPXE ask again, saying who it is. */
export const IPXE_CHAIN = `#!ipxe
chain ipxe?uuid=\${uuid}&mac=\${mac:hexhyp}&domain=\${domain}&hostname=\${hostname}&serial=\${serial}&arch=\${buildarch:uristring}
`;

export interface Loader {
  boot(entry: BootEntry): string;
  /** Hands back to the firmware, which tries its next device. `why` is shown on the console. */
  leave(why: string): string;
}

export const IPXE: Loader = {
  boot: ({ kernel, initrd, args }) =>
    ["#!ipxe", ["kernel", kernel, ...args].join(" "), ...initrd.map((each) => `initrd ${each}`), "boot", ""].join("\n"),
  // Some UEFI firmware stops at its menu after a program that succeeded.
  leave: (why) => `#!ipxe\necho ${why}\nexit 1\n`,
};

export const GRUB: Loader = {
  boot({ kernel, initrd, args }) {
    // iPXE's `--name NAME` means nothing to GRUB.
    const files = initrd.map((each) => `"${each.replace(/^--name \S+ /, "")}"`).join(" ");
    const entry = (title: string, suffix: string): string =>
      `menuentry "${title}" {\nlinux${suffix} ${[`"${kernel}"`, ...args].join(" ")}\ninitrd${suffix} ${files}\n}\n`;
    return `default=0\nfallback=1\ntimeout=1\n${entry("Network boot (EFI)", "efi")}${entry("Network boot", "")}`;
  },
  leave: (why) => `echo "${why}"\nexit\n`,
};

/** By the path that each asks for. */
export const LOADERS: Readonly<Record<string, Loader>> = { "/ipxe": IPXE, "/grub": GRUB };
