import { existsSync, readdirSync } from "node:fs";
import { type Task, tracked } from "../../base/events.ts";
import { allOf } from "../../base/promises.ts";
import type { Endpoint } from "../../host/ssh/endpoint.ts";
import type { PlatformContext } from "../platform.ts";
import { SSH_PORT } from "../ports.ts";
import { baseTree } from "./base-tree.ts";
import { bootHost, stopHost } from "./boot.ts";
import { deleteContainer, statFileOf, untilCollected } from "./containers.ts";
import { ensureKey, hostKeyFile } from "./disk.ts";
import { ensureNetwork, removeNetwork, type SandboxNetwork, uplinkStatFile } from "./network.ts";
import { hostDirectory, keyFile, recordedPort, type Sandbox, type SandboxHost } from "./record.ts";
import { publishPorts } from "./relays.ts";
import { requirePrograms } from "./requirements.ts";
import { removeTree, requireRoot } from "./root.ts";
import { systemLayer } from "./system-layer.ts";

/** The cheapest sound choices: logins and uploads share this computer's processors with the cluster. */
const FAST_SSH = ["Ciphers=aes128-gcm@openssh.com", "KexAlgorithms=curve25519-sha256", "IdentityAgent=none"];

export interface StartOptions {
  readonly network: SandboxNetwork;
  readonly hosts: readonly SandboxHost[];
  /** Hears each host's public key before it boots. */
  readonly onHostKey?: (name: string, key: string) => void;
  /** Given where the cluster's source reaches registries. */
  readonly upstream?: Pick<PlatformContext, "loaded" | "values">;
}

/** Makes or starts hosts, all at once. */
export async function startHosts(sandbox: Sandbox, options: StartOptions, task: Task): Promise<void> {
  const { network, hosts, onHostKey = () => {}, upstream } = options;
  requirePrograms(["runc", "unshare", "nsenter", "flock", "ssh", "ssh-keygen"]);
  await requireRoot();
  const layers = { tree: await baseTree(task, upstream), system: await systemLayer(task) };
  await allOf([
    ensureKey(keyFile(sandbox)),
    ensureNetwork(sandbox, layers.tree, network, task),
    ...hosts.map(async ({ name }) => onHostKey(name, await ensureKey(hostKeyFile(sandbox, name)))),
  ]);
  await publishPorts(sandbox, layers.tree, hosts);
  await allOf(
    hosts.map((host) =>
      tracked(task, { id: `sandbox/boot/${host.name}`, summary: "boot the host", machine: host.name }, () =>
        bootHost(sandbox, layers, network.subnets, host, task),
      ),
    ),
  );
}

/** How root logs in to a host, or nothing if it was never made. */
export function loginOf(sandbox: Sandbox, name: string): Omit<Endpoint, "label" | "pin"> | undefined {
  const port = recordedPort(sandbox, name, SSH_PORT);
  if (port === undefined) return undefined;
  return {
    host: "127.0.0.1",
    port,
    user: "root",
    identityFile: keyFile(sandbox),
    configFile: "none",
    settings: FAST_SSH,
  };
}

export async function removeHosts(sandbox: Sandbox, names: readonly string[]): Promise<void> {
  const made = names.filter((name) => existsSync(hostDirectory(sandbox, name)));
  if (made.length > 0) await requireRoot();
  await allOf(made.map((name) => stopHost(sandbox, name).then(() => removeTree(hostDirectory(sandbox, name)))));
}

/** Goes by what is there rather than by what should be, so it clears up after a killed start too. */
export async function destroySandbox(sandbox: Sandbox): Promise<void> {
  if (!existsSync(sandbox.runtime) && !existsSync(sandbox.directory)) return;
  await requireRoot();
  if (!existsSync(sandbox.runtime)) return removeTree(sandbox.directory);
  const containers = readdirSync(sandbox.runtime).flatMap((file) => /^(\w+\..+)\.lock$/.exec(file)?.[1] ?? []);
  await untilCollected([uplinkStatFile(sandbox), ...containers.map((id) => statFileOf(sandbox, id))], async () => {
    await allOf(containers.map((id) => deleteContainer(sandbox, id, `stop ${id}`)));
    await removeNetwork(sandbox);
    await removeTree(sandbox.runtime);
    await removeTree(sandbox.directory);
  });
}
