import { rm } from "node:fs/promises";
import { BadInput } from "../../base/errors.ts";
import type { SshHop, SshSettings } from "../../config/cluster.ts";
import { type DeclaredMachine, type Machine, machineLabel } from "../../config/machine.ts";
import { resolvePath } from "../../config/values.ts";
import type { Endpoint } from "../../host/ssh/endpoint.ts";
import { forgetKey, knownHostsFile } from "../../host/ssh/known-hosts.ts";
import { sshHost } from "../../host/ssh/ssh-host.ts";
import { hostPort, splitHostPort } from "../../net/address.ts";
import type { Platform, PlatformContext } from "../platform.ts";
import { API_PORT } from "../ports.ts";
import { withCustomMachines } from "./custom.ts";

/** Machines that exist already. It makes and deletes none, unless a user of the library gives it the means. */
export function sshPlatform(context: PlatformContext, shared: SshSettings): Platform {
  const file = knownHostsFile(context.stateDirectory);
  const settingsOf = (machine: Machine): SshSettings => ({ ...shared, ...machine.settings.ssh });
  const platform: Platform = {
    sharesKernel: false,
    ownsMachines: false,
    place: (machines) => machines.map(withAddress),
    survey: async () => ({ missing: [], stopped: [] }),
    start: async () => {},
    remove: async (machines) => {
      for (const { name } of machines) forgetKey({ file, name });
    },
    destroy: () => rm(file, { force: true }),
    connect: (machine) => {
      const settings = settingsOf(machine);
      return sshHost({
        label: machineLabel(machine),
        endpoint: () => endpointOf(machine, settings, context.loaded.directory, file),
        sudoPassword: settings.sudoPassword && context.values.secret(settings.sudoPassword),
      });
    },
    apiAddress: async (controller) => hostPort(controller.address, API_PORT),
  };
  const { customPlatform } = context.loaded;
  return customPlatform ? withCustomMachines(platform, customPlatform, context.clusterId) : platform;
}

function withAddress(machine: DeclaredMachine): Machine {
  const [address] = machine.addresses;
  if (address) return { ...machine, address };
  throw new BadInput("platform.address-missing", "the ssh platform cannot make a machine, so it needs an address", {
    where: machine.name,
    fix: "List the machine under `machines` with its `address`.",
  });
}

/** `file` holds the pinned host keys. */
export function endpointOf(
  machine: Pick<Machine, "name" | "address">,
  settings: SshSettings,
  directory: string,
  file: string,
): Omit<Endpoint, "label"> {
  const path = (text: string | undefined): string | undefined => text && resolvePath({ directory }, text);
  const hop = ({ user, port, identityFile }: SshHop): Partial<Endpoint> => ({
    user,
    port,
    identityFile: path(identityFile),
    configFile: path(settings.configFile),
  });
  const jump = typeof settings.jump === "string" ? parseJump(settings.jump) : settings.jump;
  return {
    ...hop(settings),
    host: settings.host ?? machine.address,
    pin: { file, name: machine.name },
    jump: jump && {
      ...hop(jump),
      label: `jump host ${jump.host}`,
      host: jump.host,
      pin: { file, name: ["jump", jump.host.toLowerCase(), jump.port].filter(Boolean).join("/") },
    },
  };
}

function parseJump(text: string): SshHop & { readonly host: string } {
  const at = text.lastIndexOf("@");
  return { ...splitHostPort(text.slice(at + 1)), user: at > 0 ? text.slice(0, at) : undefined };
}
