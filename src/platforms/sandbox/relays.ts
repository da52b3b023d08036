import { BootkeelError } from "../../base/errors.ts";
import { allOf } from "../../base/promises.ts";
import { hostPort } from "../../net/address.ts";
import { SSH_PORT } from "../ports.ts";
import { deleteContainer, isRunning, launchScript, lockScript } from "./containers.ts";
import { networkFile } from "./network.ts";
import { type Forwarding, relaySpec } from "./oci.ts";
import { listeningPorts, readRecord, reservePort, type Sandbox, type SandboxHost, updateRecord } from "./record.ts";
import { asRoot } from "./root.ts";

/** That of SSH and the API. */
export const relayContainer = (name: string): string => `relay.${name}`;
/** The file's ports have a relay of their own, so that a change to them cuts no login. */
export const portsContainer = (name: string): string => `ports.${name}`;

function takenAmong(forwardings: readonly Forwarding[]): number | undefined {
  return forwardings.find(({ loopbackPort, protocol }) => listeningPorts(protocol).has(loopbackPort))?.loopbackPort;
}

function startRelay(sandbox: Sandbox, tree: string, id: string, ports: readonly Forwarding[]): Promise<string> {
  const spec = relaySpec(`${sandbox.id}-${id}`, tree, networkFile(sandbox), ports);
  const what = `publish the ports of ${id.replace(/^\w+\./, "")}`;
  return asRoot(`${lockScript(sandbox, id)}\n${launchScript(sandbox, { id, spec })}`, what);
}

/** Publishes a host's own ports on this computer's loopback, at the ports that are recorded for them. */
export async function publishLogin(sandbox: Sandbox, tree: string, host: SandboxHost): Promise<void> {
  const { name, addresses } = host;
  const forwardings = [SSH_PORT, ...host.ports].map((port) => ({
    loopbackPort: reservePort(sandbox, name, port),
    target: hostPort(String(addresses[0]), port),
  }));
  // The listener may be this relay's own earlier self.
  if (takenAmong(forwardings)) await deleteContainer(sandbox, relayContainer(name), `stop the relay of ${name}`);
  const taken = takenAmong(forwardings);
  if (taken) {
    throw new BootkeelError("sandbox.port-taken", `another program listens on its loopback port ${taken}`, {
      where: name,
      fix: `Stop that program; \`sudo ss -ltnp sport = ${taken}\` names it.`,
    });
  }
  await startRelay(sandbox, tree, relayContainer(name), forwardings);
}

function forwardingsOf({ addresses, published = [] }: SandboxHost): Forwarding[] {
  return published.map(({ port, hostPort: loopbackPort, protocol }) => {
    return { loopbackPort, protocol, target: hostPort(String(addresses[0]), port) };
  });
}

export function isPublished(sandbox: Sandbox, host: SandboxHost): boolean {
  const desired = forwardingsOf(host);
  if (!isRunning(sandbox, portsContainer(host.name))) return desired.length === 0;
  return readRecord(sandbox).published?.[host.name] === JSON.stringify(desired);
}

/** Publishes the file's ports. */
export async function publishPorts(sandbox: Sandbox, tree: string, hosts: readonly SandboxHost[]): Promise<void> {
  const changed = hosts.filter((host) => !isPublished(sandbox, host));
  // All stop first, since a port may move from one host to another.
  await allOf(
    changed.map(({ name }) => deleteContainer(sandbox, portsContainer(name), `stop publishing the ports of ${name}`)),
  );
  for (const host of changed) {
    const [{ name }, forwardings] = [host, forwardingsOf(host)];
    if (forwardings.length === 0) continue;
    const taken = takenAmong(forwardings);
    if (taken) {
      throw new BootkeelError("sandbox.port-taken", `another program listens on port ${taken} of this computer`, {
        where: name,
        fix: `Give it another hostPort in platform.sandbox.ports, or stop that program: \`sudo ss -ltunp sport = ${taken}\` names it.`,
      });
    }
    updateRecord(sandbox, { published: { ...readRecord(sandbox).published, [name]: JSON.stringify(forwardings) } });
    await startRelay(sandbox, tree, portsContainer(name), forwardings);
  }
}
