import { BootkeelError } from "../../base/errors.ts";
import { runLocal } from "../../base/process.ts";
import type { DockerSettings } from "../../config/cluster.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import type { DeclaredMachine } from "../../config/machine.ts";
import { resolvePath } from "../../config/values.ts";
import { DEFAULT_ENGINE, docker, type Engine, tryDocker } from "../../host/docker/engine.ts";

const MIB = 2 ** 20;
/** What the engine and an idle cluster take. One controller comes to what preflight asks of it. */
const MEMORY_MIB = { engine: 1000, "control-plane": 700, etcd: 300, worker: 300 } as const;
const ARCHITECTURES: Readonly<Record<string, string>> = { x86_64: "amd64", aarch64: "arm64" };

export function engineOf(loaded: LoadedCluster, { host, context, tls }: DockerSettings): Engine {
  if (context) return { label: `docker context ${context}`, flags: ["--context", context] };
  if (!host) return DEFAULT_ENGINE;
  const files = tls ? Object.entries({ "--tlscacert": tls.ca, "--tlscert": tls.cert, "--tlskey": tls.key }) : [];
  const verify = files.flatMap(([flag, path]) => [flag, resolvePath(loaded, path)]);
  return { label: host, flags: ["--host", host, ...(tls ? ["--tlsverify"] : []), ...verify] };
}

export interface Location {
  readonly url: string;
  /** The name or address of the engine's host. Absent if that is this computer, or a virtual machine on it. */
  readonly remote?: string;
}

/** Where the engine is. It asks only the client, so it works offline. */
export async function locate(engine: Engine, host: string | undefined): Promise<Location> {
  const query = ["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"];
  const url = host ?? (await tryDocker(engine, query)).stdout.trim();
  const name = hostNameIn(url);
  const remote = name && url.startsWith("ssh:") ? await behindAlias(name) : name;
  return { url, remote: remote && !/^(?:localhost$|127\.|0\.0\.0\.0$|::1$)/.test(remote) ? remote : undefined };
}

function hostNameIn(url: string): string | undefined {
  if (!/^(?:tcp|ssh|https?):/.test(url) || !URL.canParse(url)) return undefined;
  return new URL(url).hostname.replace(/^\[|\]$/g, "");
}

/** kubectl does not read ssh_config. */
async function behindAlias(name: string): Promise<string> {
  const config = await runLocal("ssh", ["-G", "--", name]).catch(() => undefined);
  return /^hostname (\S+)/m.exec(config?.stdout ?? "")?.[1] ?? name;
}

export interface EngineFacts {
  readonly name: string;
  readonly system: string;
  readonly arch: string;
  readonly memoryMiB: number;
  /** Its containers run in a user namespace. */
  readonly rootless: boolean;
}

export async function factsOf(engine: Engine, signal: AbortSignal): Promise<EngineFacts> {
  // Some versions of `info` end well with no engine when they are given a format. `version` never does.
  await docker(engine, ["version"], "ask the engine for its version", { signal });
  const info = JSON.parse(await docker(engine, ["info", "--format", "{{json .}}"], "describe the engine", { signal }));
  // Podman's own command, installed as `docker`, describes its host under one key.
  const arch: string = info.Architecture ?? info.host?.arch;
  return {
    name: info.Name ?? info.host?.hostname,
    system: info.OSType ?? info.host?.os,
    arch: ARCHITECTURES[arch] ?? arch,
    memoryMiB: Math.floor((info.MemTotal ?? info.host?.memTotal) / MIB),
    rootless: /name=(?:rootless|userns)/.test(String(info.SecurityOptions)) || info.host?.security?.rootless === true,
  };
}

/** Refuses an engine that cannot run these machines. */
export function requireFit(engine: Engine, facts: EngineFacts, machines: readonly DeclaredMachine[]): void {
  const where = engine.label;
  if (facts.system !== "linux" || !Object.values(ARCHITECTURES).includes(facts.arch)) {
    throw new BootkeelError("docker.unsupported-engine", `the engine runs ${facts.system} on ${facts.arch}`, {
      where,
      fix: "Use one that runs Linux containers on amd64 or arm64.",
    });
  }
  if (facts.rootless) {
    throw new BootkeelError("docker.rootless", "the engine runs its containers in a user namespace", {
      where,
      fix: "Machines need an engine that runs as root, with no userns-remap. For Podman: `podman machine set --rootful`.",
    });
  }
  const needed = machines.reduce<number>((sum, { role }) => sum + MEMORY_MIB[role], MEMORY_MIB.engine);
  if (facts.memoryMiB < needed) {
    const message = `the engine has ${facts.memoryMiB} MiB of memory, and this cluster needs ${needed}`;
    throw new BootkeelError("docker.memory", message, {
      where,
      fix: "Give it more (in Docker Desktop: Settings, Resources), or use fewer machines.",
    });
  }
}
