import * as z from "zod";
import { LIMITS } from "../limits.ts";
import { address, macAddress, oneOrTwo, readDnsName } from "./addresses.ts";
import { poolJoin } from "./boot.ts";
import { instance, poolLimits, withFirstCount } from "./cloud.ts";
import { allOptional, dictionary, freeForm, list, mapping, words } from "./collections.ts";
import { certificates, flags, machinePath, orReference, simpleName } from "./common.ts";
import { role as anyRole, firstBootSettings } from "./os.ts";
import { sshSettings } from "./platform.ts";
import { choice, form, matching, refuse, text, UNQUOTED, wholeNumber, yesOrNo } from "./scalars.ts";

const LABEL_WORD = /^(?:[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?)?$/;
const LABEL_RULE = "up to 63 letters, digits and . _ -, starting and ending with a letter or digit";
const TAINT_EFFECTS = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

function readLabelKey(written: string): string | undefined {
  const [, prefix, name = ""] = /^(?:([^/]+)\/)?([^/]+)$/.exec(written) ?? [];
  const fits = name !== "" && LABEL_WORD.test(name) && (prefix === undefined || readDnsName(prefix) === prefix);
  return fits ? written : undefined;
}

const labels = dictionary(
  form("a label's key", `Write [lower-case.prefix/]name, where the name has ${LABEL_RULE}.`, readLabelKey),
  form("a label's value", `A value has ${LABEL_RULE}.`, matching(LABEL_WORD)).meta(UNQUOTED),
);

const taint = form("a taint", `Write key[=value]:Effect, with one of ${TAINT_EFFECTS.join(", ")}.`, (written) => {
  const [, key = "", value = "", effectText = ""] = /^([^=:]+)(?:=([^:]*))?:(\w+)$/.exec(written) ?? [];
  const effect = TAINT_EFFECTS.find((name) => name.toLowerCase() === effectText.toLowerCase());
  if (!effect || readLabelKey(key) === undefined || !LABEL_WORD.test(value)) return undefined;
  return `${key}${value === "" ? "" : `=${value}`}:${effect}`;
});

/** As sysctl reads it: where the first separator is a slash, dots and slashes change places. */
function readSysctlName(written: string): string | undefined {
  if (!/^[a-z]+(?:[./]\w[\w-]*)+$/.test(written)) return undefined;
  return /^[a-z]+\./.test(written) ? written : written.replace(/[./]/g, (mark) => (mark === "." ? "/" : "."));
}

const extraFile = mapping({
  path: machinePath.describe("Where it goes on the machine."),
  content: orReference(text).describe("What it holds."),
  mode: form("a file mode", "Write three octal digits, such as 0644.", (written) => {
    const digits = /^(?:0o?)?([0-7]{3})$/.exec(written)?.[1];
    return digits === undefined ? undefined : `0${digits}`;
  })
    .meta(UNQUOTED)
    .optional()
    .describe("Its permissions in octal. The default is 0644, or 0600 when the content is a secret."),
}).transform(({ path, content, mode }) => ({
  path,
  content,
  mode: mode ?? (typeof content === "string" ? "0644" : "0600"),
}));

const settings = allOptional({
  labels: labels.describe("Labels for the Node."),
  taints: words(taint).describe("Taints for the Node, each `key[=value]:Effect`."),
  kubelet: mapping({
    flags: flags.optional().describe("Extra flags, by name without dashes."),
    config: freeForm.optional().describe("Merged over the KubeletConfiguration; `null` takes a field out."),
  }).describe("The kubelet's settings."),
  containerd: mapping({
    use: choice(["bootkeel", "existing"])
      .optional()
      .describe("`existing` uses the machine's own containerd as it is. The default is `bootkeel`."),
    config: freeForm.optional().describe("Merged over Bootkeel's config.toml."),
  }).describe("The container runtime's settings."),
  files: list(extraFile).describe("More files to write on the machine."),
  hooks: mapping({
    before: text.optional().describe("Run before the machine changes."),
    after: text.optional().describe("Run after the machine has changed."),
  }).describe("Shell scripts, run as root."),
  swap: choice(["off", "keep"], { false: "off" }).describe("Whether swap is turned off or kept."),
  sysctls: dictionary(
    form("a kernel setting's name", "Write it like net.core.somaxconn.", readSysctlName),
    form("a kernel setting's value", "Use letters, digits, spaces and . , : / _ - % |.", /^[\w .,:/%|-]+$/).meta(
      UNQUOTED,
    ),
  ).describe("Kernel settings, kept across reboots."),
  trustedCAs: list(certificates).describe("PEM certificates for the machine's trust store."),
  hostsEntries: yesOrNo.describe(
    "Writes `/etc/hosts` entries for the control-plane nodes and the API, where there is no DNS.",
  ),
  ssh: sshSettings.describe("Merged over `platform.ssh`."),
  ...firstBootSettings,
  instance: mapping(instance).describe("What a cloud makes the machine from."),
});

export const machineSettings = mapping(settings);

const role = anyRole.describe(
  "What it runs. With no `etcd` machines, etcd runs on the control-plane nodes; with no workers, so do your pods.",
);

const group = simpleName.optional().describe("The entry of `groups` whose settings it takes.");

const validName = form(
  "a valid name",
  "A name has up to 63 letters, digits, hyphens and dots, and starts and ends with a letter or digit.",
  (written) => (written.length <= 63 ? readDnsName(written) : undefined),
);

const machineName = text
  .transform((written, context): unknown => {
    const fix = "Give a name with a letter in it, such as node-24, and put this under address.";
    return /^\d+\.[\d.]*$/.test(written.trim()) ? refuse(context, "is an address, not a name", fix) : written;
  })
  .pipe(validName);

export const machine = mapping({
  name: machineName.describe("The Node's name, whatever the machine calls itself. It is read in lower case."),
  role,
  address: oneOrTwo(address)
    .optional()
    .describe("Its address for cluster traffic; a list of two for dual stack. Needed unless the platform makes it."),
  group,
  mac: macAddress.optional().describe("Its network card's address."),
  ...settings,
});

export const pool = z.preprocess(
  withFirstCount,
  mapping({
    name: simpleName.describe("Its machines are named `NAME-1`, `NAME-2` and so on."),
    role,
    count: wholeNumber(0, LIMITS.machines).describe(
      "How many machines it has. Optional with `min`: how many it starts with.",
    ),
    ...poolLimits,
    join: poolJoin
      .optional()
      .describe("Its instances have no names beforehand, and join by themselves with its token."),
    group,
    ...settings,
  }),
);
