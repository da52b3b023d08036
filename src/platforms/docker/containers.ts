import { BootkeelError, ignoring } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import { type Machine, machineLabel } from "../../config/machine.ts";
import { lastLines } from "../../host/checked.ts";
import { dockerHost } from "../../host/docker/docker-host.ts";
import { docker, refusal, tryDocker } from "../../host/docker/engine.ts";
import type { Host, RunResult } from "../../host/host.ts";
import { GRANTED } from "../sandbox/oci.ts";
import {
  automaticApiPort,
  type Blueprint,
  chosenApiPort,
  createArguments,
  mountOptions,
  shapeOf,
  volumesOf,
} from "./container-spec.ts";
import { type ClusterResources, inspectOwn, LABELS, nameOf, ownerLabel } from "./resources.ts";

/** Generous, for emulated computers. A container that dies is noticed at once. */
const BOOT_SECONDS = 180;
const PORT_ATTEMPTS = 5;
const PORT_TAKEN = /port is already allocated|address already in use|ports are not available/i;
const NO_SOURCE = /bind source path does not exist|statfs .*no such file/i;
/** Where the host's own resolver is systemd's, on loopback, this lists the servers that pods can use. */
const RESOLVED = "/run/systemd/resolve";

export interface Container {
  readonly Image: string;
  readonly State: { readonly Status: string; readonly Error?: string };
  readonly Config: { readonly Labels: Readonly<Record<string, string>> };
}

export function hostOf(resources: ClusterResources, machine: Machine): Host {
  return dockerHost(resources.engine, nameOf(resources, machine.name), machineLabel(machine));
}

export function isOutdated(blueprint: Blueprint, container: Container): boolean {
  return container.Config.Labels[LABELS.shape] !== shapeOf(blueprint);
}

export function publishedApiPort(container: Container | undefined): number | undefined {
  return Number(container?.Config.Labels[LABELS.apiPort]) || undefined;
}

/** Makes or starts a machine's container, and returns when systemd has booted. `image` is for a new machine. */
export async function boot(blueprint: Blueprint, old: Container | undefined, image: string, task: Task): Promise<void> {
  const { resources, machine } = blueprint;
  const name = nameOf(resources, machine.name);
  const { Status: status, Error: failure } = old?.State ?? {};
  if (status === "paused") await docker(resources.engine, ["unpause", name], "resume its container", task);
  else if (status !== "running") {
    // Docker starts a container with no network once a start has failed, so that one is made anew as well.
    const isSound = old && status !== "created" && !failure && !isOutdated(blueprint, old);
    const result = isSound
      ? await tryDocker(resources.engine, ["start", name], task)
      : await makeAnew(blueprint, old, old?.Image ?? image, task);
    if (result.code !== 0) throw startFailure(blueprint, result);
  }
  await awaitSystem(blueprint, task);
}

async function makeAnew(
  blueprint: Blueprint,
  old: Container | undefined,
  image: string,
  task: Task,
): Promise<RunResult> {
  const { resources, settings, machine } = blueprint;
  const { engine } = resources;
  const name = nameOf(resources, machine.name);
  const volumes = volumesOf(blueprint).map(([volume]) => volume);
  const made = await inspectOwn(resources, "volume", volumes, task.signal);
  for (const volume of volumes.filter((each) => !made.has(each))) {
    await docker(engine, ["volume", "create", ...ownerLabel(resources), volume], `make the volume ${volume}`, task);
  }
  // A port that kubeconfigs may already hold is kept. Otherwise any free one will do.
  const kept = made.size > 0 ? publishedApiPort(old) : undefined;
  const isAutomatic = machine.role === "control-plane" && !settings.hostNode && !chosenApiPort(settings, machine);
  for (let attempt = 0; ; attempt++) {
    const apiPort = isAutomatic ? (kept ?? automaticApiPort(resources, machine, attempt)) : undefined;
    if (old || attempt > 0) await docker(engine, ["rm", "--force", name], `replace the container ${name}`, task);
    let result = await create(blueprint, image, task, apiPort);
    if (result.code === 0) result = await tryDocker(engine, ["start", name], task);
    const mayMove = isAutomatic && !kept && attempt + 1 < PORT_ATTEMPTS;
    if (!mayMove || !PORT_TAKEN.test(result.stderr) || !result.stderr.includes(`:${apiPort}`)) return result;
  }
}

/** An engine refuses a capability that it lacks itself, or a folder that its host lacks, and tells only then. */
async function create(blueprint: Blueprint, image: string, task: Task, apiPort?: number): Promise<RunResult> {
  const optional = new Map(GRANTED.map((name) => [`"CAP_${name}"`, ["--cap-add", name]]));
  if (blueprint.settings.hostNode) optional.set(RESOLVED, mountOptions(RESOLVED, RESOLVED, true));
  for (;;) {
    const args = createArguments(blueprint, image, apiPort, [...optional.values()].flat());
    const result = await tryDocker(blueprint.resources.engine, args, task);
    const lacking = [...optional.keys()].find((key) => result.stderr.includes(key));
    if (result.code === 0 || !lacking) return result;
    optional.delete(lacking);
  }
}

function startFailure({ resources, machine }: Blueprint, result: RunResult): BootkeelError {
  const details = { where: machineLabel(machine), evidence: lastLines(result.stderr, 2) };
  const port = /:(\d+)(?::[\d.]+:\d+\/\w+)?(?: failed|: (?:bind: )?address already| ->)/.exec(result.stderr)?.[1];
  if (port && PORT_TAKEN.test(result.stderr)) {
    return new BootkeelError("docker.port-taken", `port ${port} of the engine's host is taken`, {
      ...details,
      fix: "Stop what listens there, or choose another hostPort in platform.docker.ports. The API is port 6443.",
    });
  }
  if (NO_SOURCE.test(result.stderr)) {
    return new BootkeelError("docker.mount-missing", "the source of a mount does not exist on the engine's host", {
      ...details,
      fix: "Make it there, or correct platform.docker.mounts. Docker Desktop must also be allowed to share it.",
    });
  }
  return refusal(resources.engine, `start the container of ${machine.name}`, result);
}

async function awaitSystem({ resources, machine }: Blueprint, { signal }: Task): Promise<void> {
  const wait = "until [ -S /run/systemd/private ]; do sleep 0.1; done; systemctl is-system-running --wait";
  const answer = await hostOf(resources, machine)
    .run(`timeout ${BOOT_SECONDS} sh -c '${wait}'`, { signal })
    .catch(ignoring("host.unreachable"));
  // A unit that failed is for the plan to mend.
  if (/^(?:running|degraded)/.test(answer?.stdout ?? "")) return;
  const name = nameOf(resources, machine.name);
  const log = await tryDocker(resources.engine, ["logs", "--tail", "20", name], { signal });
  // Or the engine would start it again and again.
  await tryDocker(resources.engine, ["stop", name], { signal });
  const problem = answer?.code === 124 ? `has not booted after ${BOOT_SECONDS} s` : "stopped while it was starting";
  throw new BootkeelError("docker.boot-failed", `its container ${problem}`, {
    where: machineLabel(machine),
    evidence: lastLines(log.stdout + log.stderr),
    fix: `\`docker logs ${name}\` has more. The engine must allow containers CAP_SYS_ADMIN and cgroups of their own.`,
  });
}
