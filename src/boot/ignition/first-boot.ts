import { readFile } from "node:fs/promises";
import type { LoadedCluster, UserValues } from "../../config/loaded.ts";
import type { DeclaredMachine } from "../../config/machine.ts";
import { LOGIN_USER, osOf } from "../../config/os.ts";
import { resolvePath } from "../../config/values.ts";
import { UNITS } from "../../render/paths.ts";
import { mergeParts, type Part } from "./merge.ts";
import { badSnippet } from "./parse.ts";
import { inlineFile } from "./resource.ts";
import { snippetParts } from "./snippets.ts";
import type { Fragment, IgnitionConfig } from "./spec.ts";
import { updatesConfig } from "./updates.ts";

export interface FirstBootContext {
  readonly loaded: LoadedCluster;
  readonly values: UserValues;
}

export interface FirstBootOptions {
  /** The platform's own public keys, besides the file's. */
  readonly authorizedKeys?: readonly string[];
  /** For a config that several machines share. */
  readonly hostname?: false;
  readonly extra?: readonly Part[];
}

type Subject = Pick<DeclaredMachine, "name" | "role" | "settings">;

/** A config with no secret, after which the machine takes SSH logins and is ready for `apply`. */
export async function firstBootIgnition(
  context: FirstBootContext,
  machine: Subject,
  options: FirstBootOptions = {},
): Promise<IgnitionConfig> {
  // Masked, the OS's own containerd stays out of the way until Bootkeel's unit takes its name.
  const units = bringsContainerd(machine) ? [{ name: UNITS.containerd, mask: true }] : [];
  const waiting = { origin: "containerd.use", config: { systemd: { units } } };
  return mergeParts([waiting, ...(await firstBootParts(context, machine, options))]);
}

/** What only Ignition can set up: the login, the operating system's own settings and the user's snippets. */
export async function firstBootParts(
  context: FirstBootContext,
  machine: Subject,
  options: FirstBootOptions = {},
): Promise<Part[]> {
  const os = osOf(machine.settings);
  const keys = [...(options.authorizedKeys ?? []), ...(await authorizedKeysOf(context, machine))];
  const own: Fragment = {
    ...(keys.length > 0 && { passwd: { users: [{ name: LOGIN_USER, sshAuthorizedKeys: keys }] } }),
    ...(options.hostname !== false && { storage: { files: [inlineFile("/etc/hostname", `${machine.name}\n`)] } }),
    ...(os.kernelArguments.length > 0 && { kernelArguments: { shouldExist: [...os.kernelArguments] } }),
  };
  return [
    { origin: "the cluster file", config: own },
    ...(bringsContainerd(machine) ? [{ origin: "containerd.use", config: WITHOUT_DOCKER[os.name] ?? {} }] : []),
    { origin: "os.updates", config: updatesConfig(os) },
    ...(options.extra ?? []),
    ...(await snippetParts(context.loaded, machine)),
  ];
}

function bringsContainerd({ settings }: Subject): boolean {
  return settings.containerd?.use !== "existing";
}

const WITHOUT_DOCKER: Readonly<Record<string, Fragment>> = {
  "fedora-coreos": { systemd: { units: ["docker.service", "docker.socket"].map((name) => ({ name, mask: true })) } },
  flatcar: {
    storage: {
      links: ["docker", "containerd"].map((name) => ({
        path: `/etc/extensions/${name}-flatcar.raw`,
        target: "/dev/null",
        overwrite: true,
      })),
    },
  },
};

async function authorizedKeysOf({ loaded, values }: FirstBootContext, { name, settings }: Subject): Promise<string[]> {
  const identity = settings.ssh?.identityFile;
  const beside = identity ? await readFile(`${resolvePath(loaded, identity)}.pub`, "utf8").catch(() => "") : "";
  const text = [beside, ...osOf(settings).authorizedKeys.map((key) => values.text(key))].join("\n");
  if (text.includes("PRIVATE KEY")) {
    throw badSnippet(name, "os.authorizedKeys names a private key", "Name its .pub file.", "config.inline-secret");
  }
  return text
    .split("\n")
    .map((line) => line.trim())
    .filter((line) => line !== "" && !line.startsWith("#"));
}
