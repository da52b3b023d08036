import { OS_NAMES, STREAMS } from "../first-boot.ts";
import { allOptional, list, mapping, words } from "./collections.ts";
import { localPath, machinePath, orReference } from "./common.ts";
import { choice, form, refuse, text, UNQUOTED, yesOrNo } from "./scalars.ts";

export const role = choice(["control-plane", "worker", "etcd"], {
  controller: "control-plane",
  master: "control-plane",
  node: "worker",
});

const publicKey = form(
  "an SSH public key",
  "Paste the one line of a .pub file, or name the file as {file: PATH}.",
  /^(?:\S.* )?(?:ssh|ecdsa|sk)-\S+ \S+.*$/,
);

/** These go into iPXE and GRUB scripts, so nothing that either would expand is let through. */
const kernelArgument = form(
  "one kernel argument",
  "Write it like console=ttyS0,115200, with letters, digits and . , : / = @ + - _ %.",
  /^\w[\w.,:/=@+%-]*$/,
);

const os = allOptional({
  name: choice(OS_NAMES, { fcos: "fedora-coreos" }).describe(
    "The default is `fedora-coreos`. `debian` and `ubuntu` are for clouds.",
  ),
  stream: choice([...new Set(Object.values(STREAMS).flat())]).describe(
    "Fedora CoreOS's stream or Flatcar's channel. The default is `stable`.",
  ),
  version: form("a version", "Write it in full, as its makers do.", /^\d+(?:\.\d+){0,3}$/)
    .meta(UNQUOTED)
    .describe("The release to install. Left out, the stream's newest is pinned in the lock file. Not on a cloud."),
  architecture: choice(["amd64", "arm64"], { x8664: "amd64", aarch64: "arm64" }).describe(
    "The machine's processor. The default is `amd64`.",
  ),
  updates: choice(["auto", "rolling", "off"], { false: "off" }).describe(
    "With `auto`, the default, the OS updates itself and one drained node reboots at a time, if the cluster can spare it. `rolling` reboots any node.",
  ),
  authorizedKeys: words(orReference(publicKey)).describe(
    "SSH public keys for the user `core`, besides that of `ssh.identityFile`.",
  ),
  kernelArguments: words(kernelArgument).describe("For the installed system and for its installer."),
  installDisk: machinePath.describe(
    "On `metal`: the disk that gets the OS. It must be given if the machine has several.",
  ),
  eraseDisk: yesOrNo.describe("On `metal`: lets a machine's first install erase a disk that holds a system or data."),
});

const snippet = mapping({
  file: localPath.optional().describe("The snippet's file. Butane's local paths start from its folder."),
  inline: text.optional().describe("The snippet's text."),
  roles: words(role).optional().describe("Gives it only to machines of these roles."),
}).transform(({ file, inline, roles }, context) => {
  if (file !== undefined && inline === undefined) return { file, ...(roles && { roles }) };
  if (inline !== undefined && file === undefined) return { inline, ...(roles && { roles }) };
  return refuse(context, "needs either file or inline", "Write {file: PATH}, or the text under inline.");
});

export const firstBootSettings = {
  os: mapping(os).describe("The operating system of a machine that is set up at its first boot."),
  snippets: list(snippet).describe(
    "Ignition or Butane for the first boot. Those of the defaults, the group and the machine add up.",
  ),
};
