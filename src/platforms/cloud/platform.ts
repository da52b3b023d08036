import { BootkeelError } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import { listOf } from "../../config/cluster.ts";
import { type DeclaredMachine, type Machine, machineLabel } from "../../config/machine.ts";
import { LOGIN_USER } from "../../config/os.ts";
import type { Host } from "../../host/host.ts";
import { sshHost } from "../../host/ssh/ssh-host.ts";
import { hostPort } from "../../net/address.ts";
import { awaitBoot, tryLogin } from "../await-login.ts";
import { type Platform, type PlatformContext, surveyOf } from "../platform.ts";
import { API_PORT } from "../ports.ts";
import { sshPlatform } from "../ssh/platform.ts";
import { withCloudLabels } from "./completion.ts";
import { hardwareOf } from "./describe.ts";
import { workloadsOf } from "./firewall.ts";
import { amendment } from "./guard.ts";
import type { Infrastructure } from "./infrastructure.ts";
import { BASTION } from "./model.ts";
import { type Placed, placeMachines } from "./placement.ts";
import { GUARD_UNIT } from "./units.ts";

export const BOOT_MS = 15 * 60_000;

export function placeOn(
  infrastructure: Infrastructure,
  machines: readonly DeclaredMachine[],
  previous: readonly Machine[],
): Placed[] {
  const { setting, model, outputs } = infrastructure;
  const dualStack = listOf(setting.loaded.cluster.network.podCIDR).length > 1;
  const known = { previous, instances: model?.instances ?? [], outputs, formerZones: model?.formerZones };
  return placeMachines(setting.settings, dualStack, machines, known);
}

/** Machines that OpenTofu makes. They are made before the cluster is planned, so here they are only waited for. */
export function cloudPlatform(context: PlatformContext, infrastructure: Infrastructure): Platform {
  const { cloud, settings, loaded } = infrastructure.setting;
  const workloads = workloadsOf(loaded.cluster);
  const overSsh = sshPlatform(context, {});

  const connect = (machine: Machine): Host => {
    const { instances = {} } = infrastructure.outputs ?? {};
    const label = machineLabel(machine);
    const ssh = { user: LOGIN_USER, ...machine.settings.ssh };
    const bastion = instances[BASTION]?.publicAddress;
    const jump = ssh.jump ?? (bastion && { host: bastion, user: LOGIN_USER, identityFile: ssh.identityFile });
    const host = ssh.host ?? instances[machine.name]?.[jump ? "address" : "publicAddress"];
    if (host) return overSsh.connect({ ...machine, settings: { ssh: { ...ssh, host, jump } } });
    const endpoint = (): never => {
      throw noInstance(label);
    };
    return sshHost({ label, endpoint });
  };

  return {
    ...overSsh,
    ownsMachines: !infrastructure.pipeline,
    place: (machines, previous) =>
      placeOn(infrastructure, machines, previous).map(({ machine, zone }) => {
        const made = infrastructure.model?.instances.find(({ name }) => name === machine.name);
        const { type } = made?.shape ?? hardwareOf(cloud, machine.settings);
        return withCloudLabels(machine, { zone, type }, settings, workloads);
      }),
    // Only OpenTofu's plan can tell that one machine has vanished.
    survey: (machines) => surveyOf(machines, () => (infrastructure.outputs ? undefined : "missing")),
    async start(machines, task) {
      const unmade = machines.find(({ name }) => !infrastructure.outputs?.instances[name]);
      if (unmade) throw noInstance(machineLabel(unmade));
      await Promise.all(machines.map((machine) => awaitReady(machine, connect, task)));
    },
    async remove(machines, task) {
      const names = machines.map(({ name }) => name);
      if (infrastructure.pipeline) {
        task.emit({
          type: "notice",
          message: `Render again and run your pipeline, to delete the instance of ${names.join(", ")}.`,
        });
      } else await infrastructure.amend(() => amendment(infrastructure, { machines: names }, task), task);
      await overSsh.remove(machines, task);
    },
    connect,
    apiAddress: async ({ address }) => hostPort(infrastructure.outputs?.balancers.api ?? address, API_PORT),
  };
}

/** The guard is the last thing that user data sets up. */
function awaitReady(machine: Machine, connect: (machine: Machine) => Host, task: Task): Promise<void> {
  const reason = async (): Promise<string | undefined> => {
    const host = connect(machine);
    const refusal = await tryLogin(host, task);
    if (refusal) return refusal.message;
    const { code } = await host
      .run(`systemctl is-active --quiet ${GUARD_UNIT}`, { signal: task.signal })
      .finally(() => host.close());
    return code === 0 ? undefined : `its user data has not started ${GUARD_UNIT}`;
  };
  const fix =
    "Check that the platform's allow.ssh has this computer's address, and read the instance's console in the cloud.";
  return awaitBoot({ where: machineLabel(machine), timeoutMs: BOOT_MS, reason, fix }, task);
}

function noInstance(where: string): BootkeelError {
  return new BootkeelError("host.unreachable", "the cloud has no running instance for it", {
    where,
    fix: "See `bootkeel plan`.",
  });
}
