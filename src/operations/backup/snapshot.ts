import { createWriteStream } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { BootkeelError, messageOf } from "../../base/errors.ts";
import { controllersOf, etcdMachinesOf, type Machine } from "../../config/machine.ts";
import { factsOf } from "../../engine/observed.ts";
import { EtcdClient } from "../../etcd/client.ts";
import { oddOnesOut } from "../../etcd/upkeep.ts";
import { splitHostPort } from "../../net/address.ts";
import type { ObservedMachines } from "../session/observe.ts";
import type { Session } from "../session/types.ts";
import { copyFromDisk, type Note } from "./disk-copy.ts";

interface Source {
  readonly name: string;
  readonly client: EtcdClient;
}

/** Lends a private place for a snapshot, which is not encrypted. */
export async function withSnapshotPath<T>(work: (path: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), "bootkeel-snapshot-"));
  try {
    return await work(join(folder, "etcd.db"));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** From a member with a quorum; with none, from the survivor that has come furthest, running or not. */
export async function takeSnapshot(
  session: Session,
  servers: readonly Machine[],
  observation: ObservedMachines,
  path: string,
): Promise<void> {
  const { loaded, task } = session;
  const answering = servers.filter(
    ({ name }) => factsOf(observation, name)?.record ?? factsOf(observation, name)?.running.kubelet,
  );
  const evidence: string[] = [];
  const note = (name: string) => (error: unknown) => {
    task.signal.throwIfAborted();
    if (!(error instanceof BootkeelError)) throw error;
    evidence.push(`${name}: ${messageOf(error)}`);
    return undefined;
  };
  const warn = (source: string): void =>
    task.emit({
      type: "warning",
      message: `etcd has no quorum. The backup is of ${source}, which may lack the last writes.`,
    });

  const sources = await sourcesOf(session, answering, note);
  try {
    for (const { name, client, healthy } of await ranked(sources, note)) {
      const taken = client.snapshot(createWriteStream(path, { signal: task.signal }));
      if (!(await taken.then(() => true, note(name)))) continue;
      return healthy ? undefined : warn(`the surviving member on ${name}`);
    }
  } finally {
    await Promise.all(sources.map(({ client }) => client.close()));
  }
  // A member that starts without a quorum answers no client.
  const holders = etcdMachinesOf(loaded.cluster, answering).filter(
    ({ name }) => factsOf(observation, name)?.hasEtcdData,
  );
  const copied = await copyFromDisk(session, holders, path, note);
  if (copied) return warn(`the data on ${copied.name}'s disk`);
  throw new BootkeelError("backup.no-etcd", "no etcd member answers, or has data that can be read", {
    evidence: [
      ...evidence,
      ...servers.filter((each) => !answering.includes(each)).map(({ name }) => `${name}: it does not answer`),
    ],
    fix: "`bootkeel status` shows what is down, and `bootkeel backup list` the earlier backups.",
  });
}

async function sourcesOf(
  { loaded: { cluster }, values, connections }: Session,
  machines: readonly Machine[],
  note: Note,
): Promise<Source[]> {
  const { external } = cluster.etcd;
  if (!external) {
    const opened = etcdMachinesOf(cluster, machines).map((machine) =>
      connections.etcdAt(machine).then((client) => ({ name: machine.name, client }), note(machine.name)),
    );
    return (await Promise.all(opened)).flatMap((source) => source ?? []);
  }
  const tls = { ca: values.text(external.ca), cert: values.text(external.cert), key: values.secret(external.key) };
  return controllersOf(machines).flatMap((through) =>
    external.endpoints.map((endpoint) => {
      const { host, port = 443 } = splitHostPort(new URL(endpoint).host);
      const client = new EtcdClient({ ...tls, host, dial: () => connections.host(through).dial(host, port) });
      return { name: `${host} (through ${through.name})`, client };
    }),
  );
}

/** Those that answer, best first. */
async function ranked(sources: readonly Source[], note: Note): Promise<(Source & { readonly healthy: boolean })[]> {
  const ask = async (source: Source) => ({
    ...source,
    status: await source.client.status(),
    healthy: await source.client.healthy(),
  });
  const asked = await Promise.all(sources.map((source) => ask(source).catch(note(source.name))));
  const answers = asked.flatMap((answer) => answer ?? []);
  const suspect = answers.some(({ status }) => status.alarms.some(({ kind }) => kind === "CORRUPT"));
  const odd = suspect ? await oddOnesOut(answers.map(({ client }) => client)).catch(() => []) : [];
  const worth = ({ client, healthy }: (typeof answers)[number]): number =>
    Number(healthy) + 2 * Number(!odd.some((each) => each === client));
  return answers.sort((a, b) => worth(b) - worth(a) || b.status.raftIndex - a.status.raftIndex);
}
