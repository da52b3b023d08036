import { quote, quoteAll } from "../../base/shell.ts";
import type { IgnitionSystem } from "../../config/first-boot.ts";
import { installedSystem, type Os } from "../../config/os.ts";
import type { ImageKind } from "../../release/os-images.ts";
import { mergeParts } from "../ignition/merge.ts";
import { inlineFile } from "../ignition/resource.ts";
import type { IgnitionConfig } from "../ignition/spec.ts";
import { chooseDiskScript, type DiskTerms } from "./disk.ts";
import type { BootEntry } from "./scripts.ts";

const SCRIPT = "/etc/bootkeel-install";

/** One machine's install: the OS runs from memory, writes itself to the disk with the machine's config, and reboots. */
export interface Install {
  readonly os: Os;
  readonly version: string;
  readonly mac: string;
  /** Such as `http://192.0.2.1:8080`. */
  readonly server: string;
  /** The operator has asked for its disk to be erased. */
  readonly reinstall?: boolean;
}

/** The last is the name that `flatcar-install` asks for. */
const FILE_NAMES: Partial<Record<ImageKind, string>> = {
  kernel: "kernel",
  initrd: "initrd.img",
  rootfs: "rootfs.img",
  install: "flatcar_production_image.bin.bz2",
};

function assetFolder({ name, architecture }: Os): string {
  return `/assets/${name}/${architecture}`;
}

export function assetPath(os: Os, version: string, kind: ImageKind): string {
  return `${assetFolder(os)}/${version}/${FILE_NAMES[kind]}`;
}

interface Installer {
  /** The kernel's arguments that have the live system read the config at this address. */
  arguments(install: Install, config: string): string[];
  /** Writes the system to `$disk`, with the file `$config`. */
  command(install: Install): string;
}

const INSTALLERS: Readonly<Record<IgnitionSystem, Installer>> = {
  "fedora-coreos": {
    arguments: ({ os, version, server }, config) => [
      `coreos.live.rootfs_url=${server}${assetPath(os, version, "rootfs")}`,
      ...["ignition.firstboot", "ignition.platform.id=metal", `ignition.config.url=${config}`],
    ],
    command: () => `coreos-installer install "$disk" --ignition-file "$config"`,
  },
  flatcar: {
    arguments: (_, config) => ["flatcar.first_boot=yes", `flatcar.config.url=${config}`],
    command: ({ os, version, server }) =>
      `flatcar-install -d "$disk" ${quoteAll(["-b", server + assetFolder(os), "-C", os.stream, "-V", version])} -i "$config"`,
  },
};

export function installerBoot(install: Install): BootEntry {
  const { os, version, mac, server } = install;
  const args = INSTALLERS[installedSystem(os)].arguments(install, `${server}/ignition?mac=${mac}`);
  return {
    kernel: assetPath(os, version, "kernel"),
    initrd: [assetPath(os, version, "initrd")],
    args: [`initrd=${FILE_NAMES.initrd}`, ...args, ...os.kernelArguments],
  };
}

export function diskTerms({ os, reinstall }: Pick<Install, "os" | "reinstall">): DiskTerms {
  return { disk: os.installDisk, erase: reinstall === true || os.eraseDisk === true };
}

/**
 * With `report` it tells the server once the disk is written, which Fedora CoreOS's own `coreos.inst` arguments
 * cannot: a machine that boots from the network first would then install for ever. It reports a refusal too, and then
 * reboots, so that a machine which came here by mistake goes back to its own system.
 */
export function installerScript(install: Install, { report }: { readonly report: boolean }): string {
  const { os, mac, server } = install;
  const reportRefusal = `ask -X POST -G --data-urlencode "disks=$found" ${quote(`${server}/refused?mac=${mac}&why=`)}"$1"
  systemctl --no-block reboot`;
  return `set -eu
ask() { until curl -gfsS --noproxy '*' "$@"; do sleep 5; done; }
refuse() {
  echo "Bootkeel has changed no disk ($1). This machine has: \${found:-none}" >&2
  ${report ? reportRefusal : ""}
  exit 1
}
udevadm settle
${chooseDiskScript(diskTerms(install))}
config=$(mktemp)
ask -o "$config" ${quote(`${server}/ignition?mac=${mac}&os=installed`)}
${INSTALLERS[installedSystem(os)].command(install)}
udevadm settle
sync
${report ? `ask -X POST ${quote(`${server}/installed?mac=${mac}`)}` : ""}
systemctl --no-block reboot
`;
}

export function installerIgnition(install: Install, options: { readonly report: boolean }): IgnitionConfig {
  const { os } = install;
  const script = installerScript(install, options);
  const unit = `[Unit]
Description=Install ${os.name} to disk
Wants=network-online.target
After=network-online.target

[Service]
Type=oneshot
ExecStart=/bin/sh ${SCRIPT}
StandardOutput=journal+console

[Install]
WantedBy=multi-user.target
`;
  // With no sshd, `apply` cannot take the installer for the installed system.
  const silent = ["sshd.service", "sshd.socket"].map((name) => ({ name, mask: true }));
  const units = [{ name: "bootkeel-install.service", enabled: true, contents: unit }, ...silent];
  return mergeParts([
    { origin: "the installer", config: { storage: { files: [inlineFile(SCRIPT, script)] }, systemd: { units } } },
  ]);
}
