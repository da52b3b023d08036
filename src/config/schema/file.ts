import type * as z from "zod";
import { shown } from "../problem.ts";
import { SERIES } from "../versions.ts";
import { addons } from "./addons.ts";
import { url } from "./addresses.ts";
import { backupSchedule } from "./backup.ts";
import { boot } from "./boot.ts";
import { dictionary, list, mapping, switchable, words } from "./collections.ts";
import { duration, localPath, secret, simpleName } from "./common.ts";
import { components, controlPlane, etcd } from "./control-plane.ts";
import { machine, machineSettings, pool } from "./machines.ts";
import { network, proxy, registries } from "./network.ts";
import { operator } from "./operator.ts";
import { platform } from "./platform.ts";
import { choice, form, refuse, text, wholeNumber, yesOrNo } from "./scalars.ts";
import { security } from "./security.ts";

export const DEFAULT_VERSION = "1.34";
export const SUPPORTED_MINORS: readonly string[] = Object.keys(SERIES);
const SUPPORTED = `${SUPPORTED_MINORS[0]} to ${SUPPORTED_MINORS.at(-1)}`;

const apiVersion = text
  .transform((value, context) => {
    const written = value.trim().toLowerCase();
    if (written === "bootkeel/v1") return "bootkeel/v1" as const;
    if (!/^bootkeel\/v([2-9]|[1-9]\d)/.test(written)) {
      return refuse(context, `cannot be ${shown(value)}`, "Use bootkeel/v1.");
    }
    const fix = "This one reads bootkeel/v1. Install a newer Bootkeel.";
    return refuse(context, `${shown(value)} is for a newer Bootkeel`, fix, "config.newer-format");
  })
  .meta({ enum: ["bootkeel/v1"] });

export const kubernetesVersion = text
  .transform((value, context) => {
    const [, minor, patch = ""] = /^v?(\d+\.\d+)(\.(?:0|[1-9]\d{0,2}))?$/i.exec(value.trim()) ?? [];
    const fix = `Use ${SUPPORTED}, such as ${DEFAULT_VERSION} or ${DEFAULT_VERSION}.3.`;
    if (minor === undefined) return refuse(context, `${shown(value)} is not a Kubernetes release`, fix);
    if (SUPPORTED_MINORS.includes(minor)) return minor + patch;
    return refuse(context, `${shown(minor + patch)} is not supported`, fix, "config.unsupported-version");
  })
  .meta({ type: ["string", "number"] });

export const releaseSource = localPath.transform((value, context) => {
  const named = ["upstream", "packages", "auto"].find((name) => name === value.toLowerCase());
  if (named || /[./\\]/.test(value)) return named ?? value;
  const fix = "Use upstream, packages, auto, or a bundle's path such as ./bundle.tar.";
  return refuse(context, `cannot be ${shown(value)}`, fix);
});

const kubernetes = mapping({
  version: kubernetesVersion
    .prefault(DEFAULT_VERSION)
    .describe(`${SUPPORTED}, with or without a patch number. What it resolves to is pinned in the lock file.`),
  source: releaseSource
    .optional()
    .describe(
      "Where binaries and images come from: `upstream`, `packages`, `auto` or the path of a bundle. " +
        "The default is `auto` on `sandbox` and `docker`, and `upstream` elsewhere.",
    ),
  mirrors: dictionary(url("https", "http"), url("https", "http"))
    .prefault({})
    .describe("Download mirrors: an upstream URL prefix, and the prefix that replaces it."),
});

const rollout = mapping({
  maxUnavailable: wholeNumber(1, 5000).prefault(1).describe("How many workers may be drained or restarted at once."),
  drainTimeout: duration.prefault("5m").describe("How long a node's pods get to leave."),
  patience: duration.prefault("2m").describe("How long a wait may go on with no sign of progress."),
});

const preflight = mapping({
  waive: words(form("a check's name", "Use the name that the failed check gave.", /^[\w.:/-]+$/))
    .prefault([])
    .describe("The names of checks whose failure should not stop `apply`."),
});

/** The file as written, with the defaults that do not depend on other keys. */
export const clusterFile = mapping({
  apiVersion: apiVersion.describe("The file format's version."),
  kind: choice(["Cluster"]).describe("What the file describes."),
  name: simpleName.describe("The cluster's name, used for its state folder, lock file and kubeconfig context."),
  unresolved: list(text)
    .optional()
    .describe("What `adopt` found and could not express. The file is refused until you have deleted every entry."),
  deletionProtection: yesOrNo
    .optional()
    .describe("Makes `destroy` refuse. Left out, it stays as it was last applied, and at first is off."),
  kubernetes: kubernetes.prefault({}).describe("Which Kubernetes to run, and where it comes from."),
  platform: platform.describe("Where the machines are."),
  controlPlane: controlPlane.prefault({}).describe("How the API is reached."),
  etcd: etcd.prefault({}).describe("The cluster's data store."),
  network: network.prefault({}).describe("The pod and Service networks."),
  proxy: proxy.optional().describe("The proxy through which machines reach the outside."),
  registries: registries
    .prefault({})
    .describe("Mirrors and CAs for image registries, by host such as `registry.k8s.io`."),
  pullSecret: secret.optional().describe("A Docker `config.json` with credentials for registries."),
  security: security.prefault({}).describe("Certificates, admission, auditing and log-in."),
  components: components.prefault({}).describe("Flags, volumes and patches for each component."),
  rollout: rollout.prefault({}).describe("The pace of changes."),
  preflight: preflight.prefault({}).describe("The checks made on machines before they change."),
  backup: switchable(backupSchedule).describe(
    "Backups that control-plane nodes make by themselves. They are on unless etcd is external; `false` turns them off.",
  ),
  boot: boot.optional().describe("How machines that start from Ignition get their credentials."),
  operator: operator
    .optional()
    .describe("The release operator, which repairs drift and updates the cluster with no SSH. `{}` turns it on."),
  machineDefaults: machineSettings
    .prefault({})
    .describe("Settings for every machine. A group's, and then a machine's or pool's own, are merged over them."),
  groups: dictionary(simpleName, machineSettings)
    .prefault({})
    .describe("Settings shared by machines and pools, by name."),
  machines: list(machine).prefault([]).describe("Machines that have names."),
  pools: list(pool).prefault([]).describe("Sets of like machines that the platform makes."),
  addons: addons
    .prefault({})
    .describe("What runs in the cluster besides Kubernetes. `true` turns one of Bootkeel's own on."),
});

export type WrittenCluster = z.output<typeof clusterFile>;
