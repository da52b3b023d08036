import { createReadStream, createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import pLimit from "p-limit";
import { allOf } from "../../base/promises.ts";
import { quote } from "../../base/shell.ts";
import { runChecked } from "../../host/checked.ts";
import type { RunOptions } from "../../host/host.ts";
import { cachedBlob } from "../../release/cache.ts";
import type { Blob } from "../../release/release.ts";
import { PORTS } from "../../render/ports.ts";
import { traitsOf } from "../actions/traits.ts";
import type { Transport } from "../run/connections.ts";
import type { Step } from "../step.ts";
import { type Delivery, type Recipient, TRANSFERS_A_MACHINE } from "./delivery.ts";
import { Peer } from "./peer.ts";

/** A machine that has failed with this many peers asks no others. */
const PEERS_TO_TRY = 3;
const REPORT_EVERY_MS = 1000;

/** A delivery, with its archive compressed. */
interface Parcel extends Delivery {
  readonly packed: Blob;
  /** Of the upload that it waits for, which may be to another machine. */
  progress: { bytes: number };
}

/** An upload that a peer keeps. */
interface Copy {
  readonly peer: Peer;
  readonly progress: Parcel["progress"];
  readonly ended: Promise<unknown>;
}

/** Sends each archive of one run to the first machine that needs it, from which the others fetch it. */
export class Sharing {
  readonly #transport: Transport;
  readonly #stepsLeft: Set<Step>;
  readonly #peers = new Map<string, Peer>();
  readonly #copies = new Map<string, Copy[]>();
  /** By machine: the peers that it could not fetch from. */
  readonly #failed = new Map<string, Set<Peer>>();
  #hasTold = false;

  constructor(transport: Transport, steps: readonly Step[]) {
    this.#transport = transport;
    this.#stepsLeft = new Set(steps.filter(({ action }) => traitsOf(action).receives));
  }

  async deliver(context: Recipient, deliveries: readonly Delivery[]): Promise<void> {
    const { task, step } = context;
    const parcels = await allOf(deliveries.map((delivery) => pack(delivery, task.signal)));
    const start = performance.now();
    const report = (): void =>
      task.emit({ type: "progress", id: step.id, ...progressOf(parcels, performance.now() - start) });
    const timer = setInterval(report, REPORT_EVERY_MS);
    const limit = pLimit(TRANSFERS_A_MACHINE);
    try {
      for (const parcel of parcels.filter(({ isNode }) => isNode)) await this.#bring(context, parcel);
      await allOf(parcels.filter(({ isNode }) => !isNode).map((parcel) => limit(() => this.#bring(context, parcel))));
    } finally {
      clearInterval(timer);
    }
  }

  /** An upgrade goes on long after its last archive, and nothing should listen meanwhile. */
  async finished(step: Step): Promise<void> {
    if (this.#stepsLeft.delete(step) && this.#stepsLeft.size === 0) await this.close();
  }

  async close(): Promise<void> {
    const peers = [...this.#peers.values()];
    this.#peers.clear();
    await Promise.all(peers.map((peer) => peer.close()));
  }

  async #bring(context: Recipient, parcel: Parcel): Promise<void> {
    const { machine, task } = context;
    const copies = entryOf(this.#copies, parcel.packed.sha256, () => []);
    const failed = entryOf(this.#failed, machine.name, () => new Set());
    // This also meets the copies that are added while it waits.
    for (const { peer, progress, ended } of copies) {
      if (failed.has(peer) || failed.size >= PEERS_TO_TRY) continue;
      parcel.progress = progress;
      await ended;
      if (await peer.offer(machine, parcel.packed, !parcel.isNode, (fetch) => fetchFromPeer(context, parcel, fetch)))
        return;
      failed.add(peer);
      const message = `${machine.name} could not fetch from ${peer.machine.name} on ${PORTS.sharing}/tcp, so this computer may have to upload more.`;
      if (!this.#hasTold) task.emit({ type: "notice", message });
      this.#hasTold = true;
    }
    task.signal.throwIfAborted();
    parcel.progress = { bytes: 0 };
    // A stock holds archives that its own machine has been sent before.
    const mayBeAsked = [...this.#stepsLeft].some(
      (step) => step.machine !== machine.name || step.action.kind === "keepStock",
    );
    if (!mayBeAsked || failed.size >= PEERS_TO_TRY) return upload(context, parcel, undefined);
    const peer = entryOf(this.#peers, machine.name, () => new Peer(machine, this.#transport.connect(machine)));
    const uploaded = peer.folder.then((folder) => upload(context, parcel, folder));
    copies.push({ peer, progress: parcel.progress, ended: uploaded.catch(() => {}) });
    await uploaded;
  }
}

async function pack(delivery: Delivery, signal: AbortSignal): Promise<Parcel> {
  const { path, sha256 } = delivery.blob;
  // The default level takes 70% longer, and saves another 4%.
  const compress = (to: string): Promise<void> =>
    pipeline(createReadStream(path), createGzip({ level: 4 }), createWriteStream(to, { flush: true }), { signal });
  return { ...delivery, packed: await cachedBlob(`gzip ${sha256}`, signal, compress), progress: { bytes: 0 } };
}

/** What a peer sends is not trusted, so no program reads it until its checksum has matched. */
async function fetchFromPeer(context: Recipient, parcel: Parcel, fetch: string): Promise<boolean> {
  const arrive = `${fetch} > "$stage/packed" 2> /dev/null || :
[ "$(sha256sum < "$stage/packed")" = '${parcel.packed.sha256}  -' ] || { echo missed; exit; }`;
  return (await take(context, parcel, arrive, "")) !== "missed\n";
}

async function upload(context: Recipient, parcel: Parcel, keepIn: string | undefined): Promise<void> {
  const { packed, progress } = parcel;
  const stdin: RunOptions["stdin"] = () => {
    const file = createReadStream(packed.path);
    return file.on("data", () => (progress.bytes = file.bytesRead));
  };
  const keep = keepIn ? `mv "$stage/packed" ${quote(`${keepIn}/${packed.sha256}`)} || :` : "";
  await take(context, parcel, 'cat > "$stage/packed"', keep, stdin);
}

function take(
  { host, task }: Recipient,
  { staging, script, what }: Parcel,
  arrive: string,
  keep: string,
  stdin?: RunOptions["stdin"],
): Promise<string> {
  const whole = `${staging}\n${arrive}\ngzip -dc < "$stage/packed" | {\n${script}\n}\n${keep}`;
  return runChecked(host, whole, what, { signal: task.signal, stdin });
}

function progressOf(parcels: readonly Parcel[], ms: number): { detail: string; done: number; total: number } {
  const done = parcels.reduce((sum, { progress }) => sum + progress.bytes, 0);
  const total = parcels.reduce((sum, { packed }) => sum + packed.size, 0);
  const seconds = Math.ceil((ms * (total - done)) / done / 1000);
  const left = seconds < 120 ? `${seconds} s` : `${Math.round(seconds / 60)} min`;
  const sent = `${Math.round(done / 1e6)} of ${Math.round(total / 1e6)} MB`;
  return { detail: done > 0 && done < total ? `about ${left} left, ${sent}` : sent, done, total };
}

function entryOf<T>(map: Map<string, T>, key: string, make: () => NoInfer<T>): T {
  const value = map.get(key) ?? make();
  map.set(key, value);
  return value;
}
