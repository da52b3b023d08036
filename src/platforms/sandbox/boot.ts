import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { BootkeelError } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import { allOf } from "../../base/promises.ts";
import { greets } from "../../boot/netboot/answers-ssh.ts";
import { lastLines } from "../../host/checked.ts";
import { familyOf } from "../../net/address.ts";
import { SSH_PORT } from "../ports.ts";
import { gatewayOf, subnetOf } from "./addresses.ts";
import { bundleOf, deleteContainer, isRunning, launchScript, lockScript } from "./containers.ts";
import { createDiskScript, diskOf, type Layers, mountRootScript } from "./disk.ts";
import { attachScript } from "./network.ts";
import { hostSpec } from "./oci.ts";
import { recordedPort, reservePort, type Sandbox, type SandboxHost } from "./record.ts";
import { portsContainer, publishLogin, relayContainer } from "./relays.ts";
import { asRoot } from "./root.ts";

/** Generous, for emulated computers. A host that dies is noticed at once. */
const BOOT_SECONDS = 180;

export function hostContainer(name: string): string {
  return `host.${name}`;
}

/** Whether a host runs, with these ports published. A worker that became a controller lacks one. */
export function isUp(sandbox: Sandbox, { name, ports }: Pick<SandboxHost, "name" | "ports">): boolean {
  const running = isRunning(sandbox, hostContainer(name)) && isRunning(sandbox, relayContainer(name));
  return running && ports.every((port) => recordedPort(sandbox, name, port) !== undefined);
}

/** Starts what is not running of a host and its relay, and returns when its sshd answers. */
export async function bootHost(
  sandbox: Sandbox,
  layers: Layers,
  subnets: readonly string[],
  host: SandboxHost,
  task: Task,
): Promise<void> {
  const { name, addresses } = host;
  const [id, address] = [hostContainer(name), String(addresses[0])];
  const sshPort = reservePort(sandbox, name, SSH_PORT);
  if (isUp(sandbox, host)) return awaitSsh(sandbox, name, sshPort, task);

  // The way to the internet is IPv4.
  const resolving = addresses.find((candidate) => familyOf(candidate) === 4) ?? address;
  const script = `${lockScript(sandbox, id)}
    ${createDiskScript(sandbox, name, gatewayOf(subnetOf(subnets, resolving, name)))}
    ${launchScript(sandbox, {
      id,
      spec: hostSpec(`${sandbox.id}-${id}`, diskOf(sandbox, name), host),
      mounts: mountRootScript(sandbox, name, layers, `${bundleOf(sandbox, id)}/rootfs`),
      beforeStart: attachScript(sandbox, layers.tree, subnets, host),
    })}`;
  await allOf([
    ...(isRunning(sandbox, id) ? [] : [asRoot(script, `start the host ${name}`)]),
    publishLogin(sandbox, layers.tree, host),
  ]);
  await awaitSsh(sandbox, name, sshPort, task);
}

/** A power cut: the host's disk stays as it is. */
export async function stopHost(sandbox: Sandbox, name: string): Promise<void> {
  const ids = [hostContainer(name), relayContainer(name), portsContainer(name)];
  await Promise.all(ids.map((id) => deleteContainer(sandbox, id, `stop the host ${name}`)));
}

async function awaitSsh(sandbox: Sandbox, name: string, port: number, task: Task): Promise<void> {
  const start = performance.now();
  while (!(await greets("127.0.0.1", port, task.signal))) {
    const waited = performance.now() - start;
    const dead = [hostContainer(name), relayContainer(name)].find((id) => !isRunning(sandbox, id));
    if (dead || waited > BOOT_SECONDS * 1000) {
      const problem = dead ? "stopped while it was starting" : `runs, but its sshd is silent after ${BOOT_SECONDS} s`;
      throw new BootkeelError("sandbox.boot-failed", `the host ${problem}`, {
        where: name,
        evidence: lastLines(readFileSync(`${bundleOf(sandbox, dead ?? hostContainer(name))}/log`, "utf8")),
        fix: `Read its journal: sudo journalctl -D ${diskOf(sandbox, name)}/upper/var/log/journal`,
      });
    }
    await sleep(Math.max(30, waited / 20), undefined, { signal: task.signal });
  }
}
