import { X509Certificate } from "node:crypto";
import { sha256 } from "../../../src/base/digest.ts";
import type { JsonObject } from "../../../src/base/json.ts";
import { GENERATION_LABEL, POOL_LABEL } from "../../../src/config/boot.ts";
import type { MachineFacts } from "../../../src/engine/observed.ts";
import { COMPONENT_NAMES, type Component, type ComponentName } from "../../../src/render/machine-config.ts";
import { PATHS } from "../../../src/render/paths.ts";

type Writable<T> = { -readonly [Key in keyof T]: T[Key] };

/** A component as it was configured when it started. */
export interface Process {
  readonly revision: string;
  readonly kubernetes: string;
  readonly isPod: boolean;
  /** It runs, and never becomes healthy. */
  readonly broken: boolean;
  /** By path. See `remember`. */
  readonly certificates: Readonly<Record<string, string>>;
  /** An API server's, by name. It writes with the first. */
  readonly encryptionKeys: readonly string[];
}

export interface SimulatedMachine {
  readonly name: string;
  readonly peerURL: string;
  up: boolean;
  boots: number;
  /** Its peer port is closed. */
  cutOff: boolean;
  /** The id of the etcd member whose data it holds. */
  data?: string;
  /** The text of a machine.json that was changed by hand or by a fault. It stands in for `disk.record`. */
  recordText?: string;
  /** The objects of a snapshot that a restore has unpacked. */
  staged?: World["objects"];
  /** If kubeadm set it up. */
  kubeadm?: {
    readonly processes: Partial<Record<ComponentName, Process>>;
    digest: string;
    hasCopy: boolean;
    /** Its kube-proxy pod is kubeadm's. */
    hasProxy: boolean;
  };
  disk: Writable<Omit<MachineFacts, "running" | "hasEtcdData">>;
  installed: Partial<Record<ComponentName, Process>>;
  running: Partial<Record<ComponentName, Process>>;
}

export interface Member {
  readonly id: string;
  readonly peerURL: string;
  name: string;
  isLearner: boolean;
}

/** Machines, etcd and the API as plain data, so that any moment can be kept and returned to. */
export interface World {
  readonly machines: Record<string, SimulatedMachine>;
  members: Member[];
  lastMemberId: number;
  /** By path. */
  objects: Record<string, JsonObject>;
  readonly cloud: {
    /** Instances and groups, by their address in OpenTofu. */
    readonly resources: Record<string, { id: string; address?: string; size?: number }>;
    outputs: JsonObject;
    lastId: number;
    /** The Nodes that have been drained, and not opened since. */
    drained: string[];
  };
  /** The versions that a backup was made ahead of. */
  readonly backups: string[];
  /** The first install has finished, so from here on the cluster must keep serving. */
  inService: boolean;
}

export const texts = new Map<string, string>();
const verdicts = new Map<string, boolean>();

/** Gives a short name for a certificate or a bundle, which keeps the world small. */
export function remember(pem: string): string {
  const id = sha256(pem).slice(0, 12);
  texts.set(id, pem);
  return id;
}

export function accepts(bundle: string | undefined, leaf: string | undefined): boolean {
  const parse = (id = ""): X509Certificate[] =>
    (texts.get(id)?.match(/-----BEGIN[^-]+-----[^-]+-----END[^-]+-----/g) ?? []).map((pem) => new X509Certificate(pem));
  const key = `${bundle} ${leaf}`;
  const verdict = verdicts.get(key) ?? parse(bundle).some((ca) => parse(leaf)[0]?.verify(ca.publicKey));
  verdicts.set(key, verdict);
  return verdict;
}

export function processOf({ revision, runtime, files }: Component, kubernetes: string): Process {
  const certificates = files.flatMap(({ path, content }) =>
    path.endsWith(".crt") && typeof content === "string" ? [[path, remember(content)]] : [],
  );
  const isPod = runtime.kind === "staticPod";
  const broken = isPod && runtime.command.some((word) => word.startsWith("--never-healthy"));
  const config = files.find(({ path }) => path.includes("encryption"))?.content;
  const encryptionKeys = typeof config === "object" ? keysOf(JSON.parse(config.reveal()).resources[0].providers) : [];
  return { revision, kubernetes, isPod, broken, certificates: Object.fromEntries(certificates), encryptionKeys };
}

/** The names of the keys in an EncryptionConfiguration's providers. Plain text counts as the key `identity`. */
export function keysOf(providers: readonly JsonObject[]): string[] {
  return providers
    .flatMap((provider) => Object.entries(provider as Record<string, { keys?: { name: string }[] }>))
    .flatMap(([kind, { keys }]) => keys?.map(({ name }) => name) ?? kind);
}

export function memberAt(world: World, machine: SimulatedMachine): Member | undefined {
  return world.members.find(({ peerURL }) => peerURL === machine.peerURL);
}

export function arePeers(a: SimulatedMachine, b: SimulatedMachine): boolean {
  const trusts = (one?: Process, other?: Process): boolean =>
    !one?.broken && accepts(one?.certificates[PATHS.etcdCa], other?.certificates[`${PATHS.etcdPki}/peer.crt`]);
  const connected = a === b || !(a.cutOff || b.cutOff);
  return connected && trusts(a.running.etcd, b.running.etcd) && trusts(b.running.etcd, a.running.etcd);
}

export function hasQuorum(world: World, machine: SimulatedMachine): boolean {
  const votes = (each: SimulatedMachine): boolean => memberAt(world, each)?.isLearner === false;
  const peers = Object.values(world.machines).filter((each) => votes(each) && arePeers(machine, each));
  return votes(machine) && peers.length * 2 > world.members.filter(({ isLearner }) => !isLearner).length;
}

export function serves(world: World, machine: SimulatedMachine): boolean {
  const api = machine.running["kube-apiserver"];
  const reaches = (store: SimulatedMachine): boolean =>
    hasQuorum(world, store) &&
    accepts(
      store.running.etcd?.certificates[PATHS.etcdCa],
      api?.certificates[`${PATHS.pki}/apiserver-etcd-client.crt`],
    ) &&
    accepts(api?.certificates[PATHS.etcdCa], store.running.etcd?.certificates[`${PATHS.etcdPki}/server.crt`]);
  return (
    api !== undefined &&
    !api.broken &&
    (machine.installed.etcd ? [machine] : Object.values(world.machines)).some(reaches)
  );
}

/** Time passes: each kubelet brings its pods in line with their manifests, and reports to the API. */
export function settle(world: World): void {
  const machines = Object.values(world.machines).filter(({ running }) => running.kubelet && running.containerd);
  for (const machine of machines) {
    for (const name of COMPONENT_NAMES) {
      const wanted = machine.installed[name];
      if (!(wanted ?? machine.running[name])?.isPod) continue;
      if (wanted && (name !== "etcd" || etcdStarts(world, machine))) machine.running[name] = wanted;
      else delete machine.running[name];
    }
  }
  if (!machines.some((machine) => serves(world, machine))) return;
  for (const { name, running, boots } of machines) {
    const path = `/api/v1/nodes/${name}`;
    const status = {
      conditions: [{ type: "Ready", status: "True" }],
      nodeInfo: { kubeletVersion: `v${running.kubelet?.kubernetes}`, bootID: `boot-${boots}` },
    };
    world.objects[path] = { metadata: { name }, ...world.objects[path], status };
  }
}

export function groupNodes({ cloud }: World, address: string): string[] {
  return Array.from(
    { length: cloud.resources[address]?.size ?? 0 },
    (_, n) => `${address.replace(/.*pool_/, "")}-${n}`,
  );
}

/** Time passes on a cloud: a group's instances join, and the Nodes of those that have ended are forgotten. */
export function settleGroups(world: World): void {
  const names = Object.keys(world.cloud.resources).flatMap((address) => groupNodes(world, address));
  for (const [path, { metadata }] of Object.entries(world.objects)) {
    const { name, labels } = (metadata ?? {}) as { name: string; labels?: JsonObject };
    if (labels?.[GENERATION_LABEL] && !names.includes(name)) delete world.objects[path];
  }
  if (!Object.values(world.machines).some((machine) => serves(world, machine))) return;
  for (const name of names) {
    const [pool, generation] = name.split("-");
    world.objects[`/api/v1/nodes/${name}`] ??= {
      metadata: { name, labels: { [POOL_LABEL]: pool, [GENERATION_LABEL]: generation } },
      status: { conditions: [{ type: "Ready", status: "True" }] },
    };
  }
}

/** etcd's own rules: data outranks the bootstrap settings, which must otherwise agree with the membership. */
function etcdStarts(world: World, machine: SimulatedMachine): boolean {
  if (machine.data) return memberAt(world, machine)?.id === machine.data;
  const { initialCluster = "", state } = machine.disk.etcdBootstrap ?? {};
  const peers = initialCluster.split(",").map((entry) => entry.slice(entry.indexOf("=") + 1));
  if (state === "new" && world.lastMemberId === 0) {
    world.members = peers.map((peerURL) => ({ id: String(++world.lastMemberId), peerURL, name: "", isLearner: false }));
  }
  const member = memberAt(world, machine);
  const agrees = String(peers.sort()) === String(world.members.map(({ peerURL }) => peerURL).sort());
  if (state === "new" && !agrees) throw new Error(`${machine.name} founds a second etcd cluster`);
  if (member?.name !== "" || !agrees || machine.cutOff) return false;
  member.name = machine.name;
  machine.data = member.id;
  return true;
}
