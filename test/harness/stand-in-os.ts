import { existsSync } from "node:fs";
import { quietTask } from "../../src/base/events.ts";
import { quote } from "../../src/base/shell.ts";
import type { Role } from "../../src/config/scalars.ts";
import { buildLayer, cachedLayer, writeFilesScript } from "../../src/platforms/sandbox/layer.ts";
import { debianTree, findDebianPins } from "../../src/release/packages/debian.ts";
import { installMissing } from "./global-setup.ts";
import type { Project } from "./project.ts";
import { CHEAP_TO_EMULATE, vmRoot } from "./vm.ts";
import { warmTreeScript } from "./warm-tree.ts";

const BOOT_MIB = 32;
/** Where a third partition starts, which an install leaves as it finds it. */
const SPARE_AT_GIB = 2;
const PACKAGES = ["ignition", "busybox-static", "e2fsprogs", "libext2fs2t64"];
const MODULES = "virtio_pci virtio_blk virtio_net virtio_rng ext4 loop overlay";

/** Under emulation each process that a boot starts costs about a second. */
const UNNEEDED = [
  ...[
    "getty.target",
    "systemd-journald-audit.socket",
    "dev-hugepages.mount",
    "dev-mqueue.mount",
    "run-lock.mount",
    "tmp.mount",
  ],
  ...["fs-fuse-connections", "kernel-config", "kernel-debug", "kernel-tracing"].map((name) => `sys-${name}.mount`),
  ...["modprobe@", "ldconfig", "kmod-static-nodes", "sshd-keygen"].map((name) => `${name}.service`),
  ...[
    ...[
      "firstboot",
      "logind",
      "sysusers",
      "hwdb-update",
      "journal-catalog-update",
      "journal-flush",
      "random-seed",
      "sysext",
      "confext",
    ],
    ...[
      "update-done",
      "remount-fs",
      "udev-load-credentials",
      "tmpfiles-setup-dev",
      "tmpfiles-setup-dev-early",
      "network-generator",
    ],
    "networkd-persistent-storage",
  ].map((name) => `systemd-${name}.service`),
];

/** Mounts the disk, or the live system that `coreos.live.rootfs_url` names, and runs Ignition at the first boot. */
const INIT = String.raw`#!/bin/busybox sh
/bin/busybox --install -s /bin
set -e
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev; mount -t tmpfs -o size=2g,mode=755 run /run
while read -r module; do insmod "$module"; done </modules
rootfs=$(tr ' ' '\n' </proc/cmdline | sed -n 's/^coreos.live.rootfs_url=//p')
if [ -n "$rootfs" ]; then
  ip link set eth0 up; udhcpc -qn -t 30 -T 1 -i eth0 -s /lease
  wget -qO /run/rootfs.img "$rootfs"
  mkdir /run/lower /run/upper /run/work; mount -t ext4 -o ro,loop /run/rootfs.img /run/lower
  mount -t overlay -o lowerdir=/run/lower,upperdir=/run/upper,workdir=/run/work overlay /sysroot
else
  until [ -e /dev/vda2 ]; do sleep 0.1; done
  mount -t ext4 /dev/vda2 /sysroot
fi
mount -o bind /sysroot /sysroot/mnt
for folder in proc sys dev run; do mount -o move /$folder /sysroot/$folder; done
[ -e /sysroot/etc/machine-id ] || chroot /sysroot /bin/sh -e /usr/lib/first-boot
umount /sysroot/mnt
exec switch_root /sysroot /sbin/init
`;

const FILES = {
  "/usr/lib/first-boot": `export PATH=/usr/sbin:/usr/bin
platform=metal
if [ -e /run/rootfs.img ]; then :; else resize2fs /dev/vda2; [ -e /usr/lib/ignition/user.ign ] || platform=qemu; fi
for stage in fetch files; do
  /usr/lib/dracut/modules.d/30ignition/ignition -platform $platform -root /mnt -stage $stage -log-to-stdout
done
ip addr flush dev eth0; ip link set eth0 down
ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
`,
  "/usr/bin/coreos-installer": `#!/bin/sh -e
[ "$1 $3" = "install --ignition-file" ]
cat /usr/lib/boot.img /run/rootfs.img | dd of="$2" bs=1M iflag=fullblock conv=sparse,fsync
flock "$2" blockdev --rereadpt "$2"
udevadm settle
mount "$2"2 /mnt; install -D -m 600 "$4" /mnt/usr/lib/ignition/user.ign; umount /mnt
`,
  "/etc/systemd/system/systemd-udev-trigger.service.d/few.conf":
    "[Service]\nExecStart=\nExecStart=udevadm trigger --action=add --subsystem-match=net\n",
  "/etc/selinux/config": "SELINUXTYPE=default\n",
  "/etc/hosts": "127.0.0.1 localhost\n",
  "/etc/resolv.conf": "nameserver 172.31.0.1\n",
  "/etc/sudoers.d/core": "Defaults !fqdn\ncore ALL=(ALL) NOPASSWD: ALL\n",
  "/etc/ssh/sshd_config.d/ignition.conf":
    "AuthorizedKeysFile .ssh/authorized_keys .ssh/authorized_keys.d/ignition\nKexAlgorithms curve25519-sha256\nHostKey /etc/ssh/ssh_host_ed25519_key\n",
  "/usr/lib/systemd/network/zz-default.network":
    "[Match]\nName=eth*\n[Network]\nDHCP=ipv4\nLinkLocalAddressing=no\nIPv6AcceptRA=no\n[DHCPv4]\nClientIdentifier=mac\n",
  "/usr/lib/systemd/system-preset/00-stand-in.preset": "enable sshd.service\ndisable ssh.*\ndisable sshd-*\n",
  "/usr/lib/systemd/system-preset/99-stand-in.preset": "disable *\n",
};

export interface StandInOs {
  readonly kernel: string;
  readonly initrd: string;
  readonly rootfs: string;
  /** A whole disk, which boots by BIOS. */
  readonly disk: string;
}

/**
 * Debian in the place of Fedora CoreOS and Flatcar: the user `core`, an initrd that runs the real Ignition, Fedora
 * CoreOS's live kernel arguments, a `coreos-installer` that copies the live system to a disk, and networkd.
 */
export async function standInOs(): Promise<StandInOs> {
  if (!installMissing("syslinux", "mcopy", "sfdisk", "cpio", "xz")) throw new Error("programs could not be installed");
  const { signal } = quietTask;
  const pins = await findDebianPins(PACKAGES, "amd64", signal);
  const trees = await Promise.all(PACKAGES.map((name) => debianTree(String(pins[name]), signal)));
  const script = `cp -a ${quote(await vmRoot())} root; cd root
    ${trees.map((tree) => `tar -C ${quote(tree)} -c usr | tar -x --keep-directory-symlink`).join("\n")}
    rm -f etc/hostname etc/resolv.conf etc/machine-id var/lib/dbus/machine-id etc/ssh/ssh_host_*
    ${writeFilesScript(FILES)}
    chmod +x usr/bin/coreos-installer; ln -s true usr/bin/setfiles
    for unit in ${UNNEEDED.join(" ")}; do ln -sf /dev/null etc/systemd/system/$unit; done
    rm -r usr/lib/systemd/system-generators etc/update-motd.d; chroot . ldconfig
    find usr/lib/udev/rules.d -type f ! -name 60-block.rules ! -name 80-net-setup-link.rules -delete
    chroot . useradd --create-home --password '*' --shell /bin/sh core
    chroot . systemctl --quiet disable ssh.service; rm -rf etc/systemd/system/timers.target.wants
    sed '/^Alias=/d' usr/lib/systemd/system/ssh.service >usr/lib/systemd/system/sshd.service
    chroot . systemctl --quiet enable sshd.service systemd-networkd

    mkdir ../tree; cd ../tree; mkdir bin proc sys dev run sysroot; cp ../root/usr/bin/busybox bin; mknod dev/console c 5 1
    ${writeFilesScript({ "/init": INIT, "/lease": '#!/bin/sh\n[ "$1" != bound ] || ip addr add "$ip/$mask" dev eth0\n' })}
    chmod +x init lease
    chroot ../root modprobe -a --show-depends -S "$(ls ../root/usr/lib/modules)" ${MODULES} |
      awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
      while read -r path; do xz -dc "../root$path" >"$(basename "$path" .xz)"; echo "/$(basename "$path" .xz)"; done >modules
    find . | cpio --quiet -o -H newc >../initrd; cd ..; cp root/boot/vmlinuz-* kernel

    echo 'default linux initrd=initrd console=ttyS0 quiet audit=0 ${CHEAP_TO_EMULATE} net.ifnames=0' >syslinux.cfg
    truncate -s ${BOOT_MIB - 1}M fat; mformat -i fat -T ${(BOOT_MIB - 1) * 2048} -h 64 -s 32 -H 2048 ::
    mcopy -i fat kernel ::linux; mcopy -i fat initrd syslinux.cfg ::; syslinux --install fat
    truncate -s ${SPARE_AT_GIB + 4}G boot.img; printf '1M,${BOOT_MIB - 1}M,6,*\\n${BOOT_MIB}M,1G,83\\n${SPARE_AT_GIB}G,,83\\n' | sfdisk -q boot.img
    truncate -s 1M boot.img; dd if=/usr/lib/SYSLINUX/mbr.bin of=boot.img conv=notrunc status=none; cat fat >>boot.img
    cp boot.img root/usr/lib/

    rm -rf root/boot/* root/var/cache/* root/var/lib/apt root/var/lib/dpkg root/usr/share/perl* root/usr/sbin/runc
    mkfs.ext4 -q -b 4096 -i 32768 -O ^has_journal -d root rootfs "$(($(du -sm root | cut -f1) + 24))M"
    cat boot.img rootfs >disk; rm -rf root tree fat boot.img syslinux.cfg`;
  const folder = cachedLayer("stand-in", script);
  if (!existsSync(folder)) await buildLayer(folder, script, "build the stand-in OS", quietTask);
  return { kernel: `${folder}/kernel`, initrd: `${folder}/initrd`, rootfs: `${folder}/rootfs`, disk: `${folder}/disk` };
}

/** Commands that put the third partition of a `warmDisks` disk in its place. */
export const MOUNT_WARM = [
  "mount /dev/vda3 /srv",
  "mount --bind --mkdir /srv/opt/bootkeel /opt/bootkeel",
  "mount --bind --mkdir /srv/containerd /var/lib/containerd",
];

/** Two disks, one with no OS and one with it, whose third partition holds a role's programs and images. */
export async function warmDisks(
  os: StandInOs,
  project: Project,
  role: Role,
): Promise<{ blank: string; installed: string }> {
  const script = [await warmTreeScript(project, role, "tree")];
  script.push(
    `truncate -s ${SPARE_AT_GIB + 4}G blank; mkfs.ext4 -q -i 262144 -O ^has_journal -E offset=${SPARE_AT_GIB * 2 ** 30} -d tree blank 4G`,
    `rm -rf tree; cp --sparse=always blank installed; dd if=${quote(os.disk)} of=installed bs=1M conv=notrunc status=none`,
  );
  const folder = cachedLayer("warm-disks", script);
  if (!existsSync(folder)) await buildLayer(folder, script.join("\n"), "make the VMs' disks", quietTask);
  return { blank: `${folder}/blank`, installed: `${folder}/installed` };
}
