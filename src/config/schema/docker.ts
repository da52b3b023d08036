import { canonicalAddress } from "../../net/address.ts";
import { addressRange, dnsName } from "./addresses.ts";
import { list, mapping, words } from "./collections.ts";
import { localPath, machinePath } from "./common.ts";
import { choice, form, wholeNumber, yesOrNo } from "./scalars.ts";

export const DEFAULT_MEMORY_MIB = 4096;

const engineUrl = form(
  "an engine's address",
  "Write it as for DOCKER_HOST, with no password: tcp://server:2376, ssh://user@server or unix:///path.",
  (written) => {
    const isRemote = /^(?:tcp|ssh):\/\/(?:\w[\w.-]*@)?[\w[][^\s@]*$/.test(written) && URL.canParse(written);
    return isRemote || /^(?:unix|npipe):\/\/\P{Cc}+$/u.test(written) ? written : undefined;
  },
);

export const machinePort = {
  machine: dnsName.describe("The machine whose port it is."),
  port: wholeNumber(1, 65535).describe("The port on the machine."),
};

export function withHostPort<T extends { port: number; hostPort?: number }>(published: T): T & { hostPort: number } {
  return { ...published, hostPort: published.hostPort ?? published.port };
}

const port = mapping({
  ...machinePort,
  hostPort: wholeNumber(1, 65535).optional().describe("The port on the engine's host. The default is the same."),
  protocol: choice(["tcp", "udp"]).prefault("tcp").describe("The port's protocol."),
  address: form("an IP address", "Write one such as 127.0.0.1 or 0.0.0.0.", canonicalAddress)
    .optional()
    .describe("Where the engine's host listens. The default is 127.0.0.1 on a local engine, and everywhere otherwise."),
}).transform(withHostPort);

const mount = mapping({
  source: form(
    "an absolute path or a volume's name",
    "Start a path with /, and leave out commas and quotes. It is a path on the engine's host.",
    /^(?:\/[^\p{Cc},"]*|[A-Za-z0-9][\w.-]+)$/u,
  ).describe("A path on the engine's host, or the name of a volume. `destroy` removes neither."),
  target: machinePath.describe("Where it appears on the machine."),
  readOnly: yesOrNo.prefault(false).describe("Whether the machine may only read it."),
  machines: words(dnsName).optional().describe("The machines that get it. The default is all."),
});

export const dockerSettings = mapping({
  host: engineUrl.optional().describe("The engine, as in `DOCKER_HOST`. The default is the one that `docker` reaches."),
  context: form("a context's name", "`docker context ls` lists them.", /^[A-Za-z0-9][\w.+-]+$/)
    .optional()
    .describe("The Docker context to use, in place of `host`."),
  tls: mapping({
    ca: localPath.describe("The file with the CA that signed the engine's certificate."),
    cert: localPath.describe("The file with your client certificate."),
    key: localPath.describe("The file with its key."),
  })
    .optional()
    .describe("Mutual TLS for a `tcp://` host."),
  hostNode: yesOrNo
    .prefault(false)
    .describe("Makes the engine's own host the cluster's one machine, on the host's address and ports."),
  subnets: words(addressRange)
    .optional()
    .describe(
      "The containers' network: an IPv4 range, and an IPv6 one for dual stack. " +
        "The default is a /24 in 10.213.0.0/16 and a /64 in fd00:10:213::/48, chosen by the cluster's name.",
    ),
  memoryMiB: wholeNumber(512, 1_048_576)
    .optional()
    .describe(`The most memory that each machine may use: ${DEFAULT_MEMORY_MIB}, or with \`hostNode\` no limit.`),
  baseImage: form("an image's name", "Write one such as mirror.example.test/debian:13.", /^\w[\w.:/@-]*$/)
    .optional()
    .describe("The Debian 13 image that the machines' image is built from. The default is `debian:13`."),
  ports: list(port).prefault([]).describe("Machines' ports to publish on the engine's host, such as an ingress's."),
  mounts: list(mount).prefault([]).describe("Folders and volumes of the engine's host to mount on machines."),
});
