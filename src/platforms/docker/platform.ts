import pLimit from "p-limit";
import { ignoring } from "../../base/errors.ts";
import { type Task, tracked } from "../../base/events.ts";
import { allOf } from "../../base/promises.ts";
import type { DockerSettings } from "../../config/cluster.ts";
import { listOf } from "../../config/cluster.ts";
import { declaredMachines } from "../../config/expand.ts";
import type { Machine } from "../../config/machine.ts";
import { runChecked } from "../../host/checked.ts";
import { dockerHost } from "../../host/docker/docker-host.ts";
import { docker } from "../../host/docker/engine.ts";
import { familyOf, hostPort } from "../../net/address.ts";
import { cidrContains } from "../../net/cidr.ts";
import { type Platform, type PlatformContext, surveyOf } from "../platform.ts";
import { API_PORT } from "../ports.ts";
import { placeMachines } from "../sandbox/addresses.ts";
import { automaticApiPort, chosenApiPort } from "./container-spec.ts";
import { boot, type Container, hostOf, isOutdated, publishedApiPort } from "./containers.ts";
import { engineOf, factsOf, type Location, locate, requireFit } from "./engine.ts";
import { ensureBridgeFilter, ensureNetwork } from "./network.ts";
import { CLOSE_FORWARDING } from "./node-init.ts";
import { forgetEngine, recordEngine, refuseOtherEngine } from "./record.ts";
import { type ClusterResources, inspectOwn, nameOf, owned, removeOwned } from "./resources.ts";

/** With `ssh://` each command is a login, and sshd starts to drop connections when 10 are logging in. */
const BOOTS_AT_ONCE = 6;

/** Containers on a Docker engine, local or remote, reached through that engine alone. */
export function dockerPlatform(context: PlatformContext, settings: DockerSettings): Platform {
  const { loaded, stateDirectory, clusterId } = context;
  const { cluster } = loaded;
  const { hostNode, subnets } = settings;
  const engine = engineOf(loaded, settings);
  const resources: ClusterResources = { engine, clusterName: cluster.name, clusterId };
  const reminded = new Set<string>();
  let located: Promise<Location> | undefined;
  const location = (): Promise<Location> => (located ??= locate(engine, settings.host));
  const containerName = ({ name }: Machine): string => nameOf(resources, name);
  const containersOf = (machines: readonly Machine[], signal?: AbortSignal): Promise<Map<string, Container>> =>
    inspectOwn(resources, "container", machines.map(containerName), signal);

  /** The cluster's volumes. An engine that has none may be the wrong one. */
  async function volumes(signal: AbortSignal): Promise<string[]> {
    const names = await owned(resources, "volume", signal);
    if (names.length > 0) return names;
    await refuseOtherEngine(stateDirectory, async () => ({
      url: (await location()).url,
      name: (await factsOf(engine, signal)).name,
    }));
    return names;
  }

  function remindOfChange(machine: Machine, container: Container, task: Task): void {
    const isLeaving = !declaredMachines(cluster).some(({ name }) => name === machine.name);
    if (isLeaving || reminded.has(machine.name) || !isOutdated({ resources, cluster, settings, machine }, container))
      return;
    reminded.add(machine.name);
    const message = `The ports, mounts or memory of ${machine.name} differ from the file. \`bootkeel reboot ${machine.name}\` applies them.`;
    task.emit({ type: "warning", message });
  }

  async function start(machines: readonly Machine[], task: Task): Promise<void> {
    const [first] = machines;
    if (!first) return;
    const [facts, { url, remote }] = await Promise.all([factsOf(engine, task.signal), location()]);
    const containers = await containersOf(machines, task.signal);
    let image = "";
    if (containers.size < machines.length) {
      requireFit(engine, facts, declaredMachines(cluster));
      const { nodeImage } = await import("./node-image.ts");
      image = await nodeImage(resources, { context, baseImage: settings.baseImage, arch: facts.arch }, task);
    }
    if (!hostNode) await ensureNetwork(resources, subnets, task);
    await recordEngine(stateDirectory, { url, name: facts.name });
    const blueprint = { resources, cluster, settings, local: remote === undefined };
    const limit = pLimit(BOOTS_AT_ONCE);
    const bootOne = (machine: Machine): Promise<void> =>
      tracked(task, { id: `docker/boot/${machine.name}`, summary: "boot its container", machine: machine.name }, () =>
        boot({ ...blueprint, machine }, containers.get(containerName(machine)), image, task),
      );
    await allOf(machines.map((machine) => limit(bootOne, machine)));
    await ensureBridgeFilter(resources, hostOf(resources, first), task);
  }

  /** The rules outlast the container, since they are in the network of the engine's host. */
  async function closeForwarding({ signal, emit }: Task): Promise<void> {
    const containers = await inspectOwn<Container>(resources, "container", await owned(resources, "container", signal));
    for (const [name, { State }] of containers) {
      if (State.Status === "running") {
        await runChecked(dockerHost(engine, name, name), CLOSE_FORWARDING, "remove its firewall rules", { signal });
      } else if (State.Status !== "created") {
        const message = `${name} is stopped, so its links and firewall rules stay on the engine's host until that reboots.`;
        emit({ type: "warning", message });
      }
    }
  }

  return {
    sharesKernel: true,
    // The host's links and firewall rules outlast the container, so it is wiped as a machine that exists would be.
    ownsMachines: !hostNode,
    place(machines, previous) {
      if (hostNode) return machines.map((machine) => ({ ...machine, address: String(machine.addresses[0]) }));
      const { vip } = cluster.controlPlane;
      const families = listOf(cluster.network.podCIDR).map(familyOf);
      // A first start that failed over its subnet has left addresses from that one.
      const usable = previous.filter(({ address }) => subnets.some((subnet) => cidrContains(subnet, address)));
      return placeMachines({ platform: "docker", subnets, families, reserved: vip ? [vip] : [] }, machines, usable);
    },
    async survey(machines, task) {
      const containers = await containersOf(machines, task.signal);
      const disks = containers.size < machines.length ? await volumes(task.signal) : [];
      return surveyOf(machines, (machine) => {
        const container = containers.get(containerName(machine));
        if (container?.State.Status === "running") return void remindOfChange(machine, container, task);
        return container || disks.includes(nameOf(resources, machine.name, "var")) ? "stopped" : "missing";
      });
    },
    start,
    async reboot(machine, task) {
      await docker(engine, ["stop", containerName(machine)], `stop the container of ${machine.name}`, task);
      await start([machine], task);
    },
    async remove(machines, { signal }) {
      const names = machines.map(containerName);
      await removeOwned(resources, "container", signal, (found) => names.includes(found));
      await removeOwned(resources, "volume", signal, (found) => names.some((name) => found.startsWith(`${name}.`)));
    },
    async destroy(task) {
      await volumes(task.signal);
      if (hostNode) await closeForwarding(task);
      for (const kind of ["container", "volume", "network"] as const) await removeOwned(resources, kind, task.signal);
      await forgetEngine(stateDirectory);
    },
    connect: (machine) => hostOf(resources, machine),
    async apiNames() {
      // `render` needs no docker.
      const found = await location().catch(ignoring("docker.no-client"));
      const chosen = settings.ports.flatMap(({ port, address }) =>
        port === API_PORT && isSpecific(address) ? address : [],
      );
      return [...(found?.remote ? [found.remote] : []), ...chosen];
    },
    async apiAddress(controller) {
      const { remote } = await location();
      if (hostNode) return hostPort(remote ?? controller.address, API_PORT);
      const chosen = chosenApiPort(settings, controller);
      if (chosen)
        return hostPort(isSpecific(chosen.address) ? chosen.address : (remote ?? "127.0.0.1"), chosen.hostPort);
      const container = (await containersOf([controller])).get(containerName(controller));
      return hostPort(remote ?? "127.0.0.1", publishedApiPort(container) ?? automaticApiPort(resources, controller, 0));
    },
  };
}

function isSpecific(address: string | undefined): address is string {
  return address !== undefined && address !== "0.0.0.0" && address !== "::";
}
