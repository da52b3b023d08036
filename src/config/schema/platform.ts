import * as z from "zod";
import { canonicalAddress } from "../../net/address.ts";
import { isProvisioned, PLATFORM_TYPES } from "../platforms/index.ts";
import { addressRange, readHostAndPort } from "./addresses.ts";
import { cloudPlatforms, moduleSettings } from "./cloud.ts";
import { allOptional, list, mapping, words } from "./collections.ts";
import { localPath, secret } from "./common.ts";
import { dockerSettings, machinePort, withHostPort } from "./docker.ts";
import { metalSettings, qemuSettings } from "./metal-qemu.ts";
import { asBoolean, choice, form, matching, refuseKey, wholeNumber } from "./scalars.ts";

/** Neither may start with a hyphen, which ssh would take for an option. A host may be an alias, so keeps its case. */
const readUser = matching(/^\w[\w.@-]{0,255}$/);
const readSshHost = (written: string): string | undefined =>
  canonicalAddress(written) ?? matching(/^\w[\w.-]{0,252}$/)(written);

const host = form("a host name or address", "Give the host alone: user and port are keys of their own.", readSshHost);

export const sshUser = form("a user name", "Use letters, digits and . _ - @.", readUser);

const hop = {
  user: sshUser.optional().describe("The account to log in as. Left out, ssh chooses as it does in a shell."),
  port: wholeNumber(1, 65535).optional().describe("The SSH port."),
  identityFile: localPath
    .optional()
    .describe("The private key to log in with. Left out, ssh uses its own and the agent's."),
};

const jumpText = form("of the form [user@]host[:port]", "Name one host, such as admin@bastion:22.", (written) => {
  const at = written.lastIndexOf("@");
  if (at >= 0 && readUser(written.slice(0, at)) === undefined) return undefined;
  const target = readHostAndPort(written.slice(at + 1), readSshHost);
  return target === undefined ? undefined : written.slice(0, at + 1) + target;
});

export const sshSettings = mapping({
  host: host.optional().describe("Where SSH connects, if not to the machine's address. For a single machine only."),
  ...hop,
  jump: z
    .union([jumpText, mapping({ host: host.describe("The jump host's name or address."), ...hop })])
    .optional()
    .describe("A host to connect through: `[user@]host[:port]`, or a mapping when it needs a key of its own."),
  configFile: localPath.optional().describe("Read in place of `~/.ssh/config`."),
  sudoPassword: secret.optional().describe("For an account whose sudo asks for a password."),
});

const loopbackPort = mapping({
  ...machinePort,
  hostPort: wholeNumber(1, 65535).optional().describe("The port on 127.0.0.1. The default is the same."),
  protocol: choice(["tcp", "udp"]).prefault("tcp").describe("The port's protocol."),
}).transform(withHostPort);

export const sandboxSettings = mapping({
  subnets: words(addressRange)
    .optional()
    .describe(
      "The hosts' networks, routed to each other. A machine with no address gets one from the first of its family. " +
        "The default is 172.30.0.0/24 for IPv4 and fd00:172:30::/64 for IPv6.",
    ),
  memoryMiB: wholeNumber(512, 1_048_576).prefault(4096).describe("The most memory that each host may use."),
  internet: z
    .preprocess(asBoolean, z.union([z.boolean(), choice(["auto"])]))
    .prefault("auto")
    .describe("Whether hosts and pods can reach the internet. `auto`: only where the source is `upstream`."),
  ports: list(loopbackPort)
    .prefault([])
    .describe("Machines' ports to publish on this computer's loopback, such as an ingress's."),
});

export const platformType = choice(PLATFORM_TYPES);

const sections = allOptional({
  sandbox: sandboxSettings.describe("Settings for `type: sandbox`."),
  ssh: sshSettings.describe("Settings for `type: ssh`: how to log in to every machine."),
  docker: dockerSettings.describe("Settings for `type: docker`."),
  ...cloudPlatforms,
  tofu: moduleSettings.describe("Settings for `type: tofu`: machines that your own OpenTofu module makes."),
  metal: metalSettings.describe("Settings for `type: metal`: machines that install themselves by network boot."),
  qemu: qemuSettings.describe("Settings for `type: qemu`: VMs on this computer."),
});

export const platform = z.preprocess(
  (input) => (typeof input === "string" ? { type: input } : input),
  mapping({
    type: platformType.describe(
      "`sandbox` makes light hosts on this computer. `ssh` uses machines that already exist. " +
        "`docker` makes containers on a Docker engine. `metal` installs machines by network boot, and " +
        "`qemu` makes VMs. OpenTofu makes a cloud's, and with `tofu` those of your own module.",
    ),
    ...sections,
  }).superRefine(({ type, ...given }, context) => {
    if (isProvisioned(type) && !(type in given)) {
      const fix = `Give it its required keys: \`bootkeel explain platform.${type}\` lists them.`;
      refuseKey(context, type, "is missing", fix, "config.missing");
    }
    for (const other of PLATFORM_TYPES.filter((each) => each !== type && each in given)) {
      const fix = `Remove it, or set platform.type to ${other}.`;
      refuseKey(context, other, `has no effect on ${type}`, fix, "config.conflict");
    }
  }),
);
