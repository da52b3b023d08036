import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { BootkeelError } from "../../base/errors.ts";
import { listOf, type SandboxSettings } from "../../config/cluster.ts";
import { type Machine, machineLabel } from "../../config/machine.ts";
import type { Host } from "../../host/host.ts";
import { forgetKey, knownHostsFile, pinKey } from "../../host/ssh/known-hosts.ts";
import { sshHost } from "../../host/ssh/ssh-host.ts";
import { familyOf } from "../../net/address.ts";
import { type Platform, type PlatformContext, surveyOf } from "../platform.ts";
import { API_PORT } from "../ports.ts";
import { placeMachines } from "./addresses.ts";
import { isUp } from "./boot.ts";
import { diskOf } from "./disk.ts";
import { hasUplink } from "./network.ts";
import { findSandbox, publishedPort, type Sandbox, type SandboxHost, updateRecord } from "./record.ts";
import { isPublished } from "./relays.ts";
import { destroySandbox, loginOf, removeHosts, type StartOptions, startHosts } from "./sandbox.ts";

/** Hosts under runc on this computer, reached over SSH like real machines. */
export function sandboxPlatform(context: PlatformContext, settings: SandboxSettings): Platform {
  const { stateDirectory, loaded } = context;
  const { subnets, memoryMiB } = settings;
  const sandbox = findSandbox(context.clusterId, stateDirectory);
  const file = knownHostsFile(stateDirectory);
  // A bundle has upstream's origin too, but is for where upstream is out of reach.
  const online = context.origin === "upstream" && ["upstream", "auto"].includes(loaded.cluster.kubernetes.source);
  const internet = settings.internet === "auto" ? online : settings.internet;
  const { vip } = loaded.cluster.controlPlane;
  const { podCIDR, serviceCIDR } = loaded.cluster.network;
  const families = listOf(podCIDR).map(familyOf);
  const hostOf = ({ name, addresses, role }: Machine): SandboxHost => {
    const published = settings.ports.filter(({ machine }) => machine === name);
    return { name, addresses, memoryMiB, published, ports: role === "control-plane" ? [API_PORT] : [] };
  };

  return {
    sharesKernel: true,
    ownsMachines: true,
    place: (machines, previous) => placeMachines({ subnets, families, reserved: vip ? [vip] : [] }, machines, previous),
    survey(machines) {
      // Starting a host that runs does it no harm, and brings its network in line with the file.
      const networkMatches = hasUplink(sandbox) === internet;
      return surveyOf(machines, (machine) => {
        if (!existsSync(diskOf(sandbox, machine.name))) return "missing";
        const isWhole = networkMatches && isUp(sandbox, hostOf(machine)) && isPublished(sandbox, hostOf(machine));
        return isWhole ? undefined : "stopped";
      });
    },
    start: async (machines, task) => {
      if (machines.length === 0) return;
      updateRecord(sandbox, { stateDirectory });
      const options: StartOptions = {
        network: { subnets, internet, clusterRanges: [...listOf(podCIDR), ...listOf(serviceCIDR)] },
        hosts: machines.map(hostOf),
        onHostKey: (name, key) => pinKey({ file, name }, key),
        upstream: online ? context : undefined,
      };
      await startHosts(sandbox, options, task);
    },
    remove: async (machines) => {
      const names = machines.map(({ name }) => name);
      await removeHosts(sandbox, names);
      for (const name of names) forgetKey({ file, name });
    },
    destroy: async () => {
      await destroySandbox(sandbox);
      await rm(file, { force: true });
    },
    connect: (machine) => connect(sandbox, machine, file),
    apiAddress: async ({ name }) => `127.0.0.1:${publishedPort(sandbox, name, API_PORT)}`,
  };
}

function connect(sandbox: Sandbox, machine: Machine, file: string): Host {
  const label = machineLabel(machine);
  return sshHost({
    label,
    endpoint: () => {
      const login = isUp(sandbox, { name: machine.name, ports: [] }) && loginOf(sandbox, machine.name);
      if (login) return { ...login, pin: { file, name: machine.name } };
      throw new BootkeelError("host.unreachable", "the host is not running", {
        where: label,
        fix: "Start it with `bootkeel apply`.",
      });
    },
  });
}
