import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { BootkeelError } from "../../../base/errors.ts";
import { readIfPresent, replaceFile } from "../../../base/files.ts";
import type { JsonObject } from "../../../base/json.ts";
import { lockRequestScript } from "../../../engine/lock/scripts.ts";
import type { KubeClient } from "../../../kube/client.ts";
import { withQuery } from "../../../kube/paths.ts";
import { watchList } from "../../../kube/watch.ts";
import { MACHINE_CONFIGS, MACHINE_POOLS, NODE_UNIT } from "../../../render/operator/names.ts";
import { type RoleContext, reconciler } from "../../reconciler.ts";
import { exec } from "../../system.ts";
import {
  type Job,
  type MachineConfigObject,
  type MachineSpec,
  type Outcome,
  type PoolSpec,
  QUEUES,
  type Report,
  type Request,
  WORK_FILES,
} from "./objects.ts";
import { type Notify, RequestQueue } from "./queue.ts";
import { openJob, readOutcome } from "./work-files.ts";

const LOOK_EVERY_MS = 100;
const BEAT_EVERY_MS = 4000;
const REPORT_KEYS = ["nonce", "id", "running", "detail", "beat", "result", "failure"] as const;

/** The agent's part of the node controller: it takes requests from its MachineConfig, and reports there. */
export async function startRelay(context: RoleContext, client: KubeClient, machine: string): Promise<void> {
  const { log, signal } = context;
  let live: MachineConfigObject | undefined;

  const sync = reconciler(context, async () => {
    for (const name of QUEUES) {
      const report = asPatch(queues[name].report);
      if (!live || isDeepStrictEqual(report, asPatch(live.status?.[name]))) continue;
      await client.mergePatch(`${MACHINE_CONFIGS}/${machine}/status`, { status: { [name]: report } });
    }
  });
  const queues = { work: new RequestQueue(sync), lock: new RequestQueue(sync) };

  async function work({ id, order }: Request, spec: MachineSpec, notify: Notify): Promise<Outcome> {
    const pool = await client.request<{ spec: PoolSpec }>("GET", `${MACHINE_POOLS}/${spec.pool}`);
    const job: Job = { version: 1, id, order: JSON.parse(order), machine: spec, pool: pool.spec };
    if (job.order.kind === "step") log.info(job.order.step.summary);
    await replaceFile(WORK_FILES.job, JSON.stringify(job), 0o600);
    await exec(["systemctl", "restart", NODE_UNIT]);
    return outcomeOf(id, notify);
  }
  const vote = async ({ order }: Request): Promise<Outcome> => ({
    result: JSON.stringify(await exec(["sh"], lockRequestScript(JSON.parse(order)))),
  });

  // A job that cannot be read is only not followed: the other roles must start.
  const earlier = await earlierJob().catch(log.failure);
  if (earlier) queues.work.follow(earlier.id, (notify) => outcomeOf(earlier.id, notify));

  function onChange([object]: readonly MachineConfigObject[]): void {
    live = object;
    if (!object) return;
    queues.work.offer(object.spec.work, (request, notify) => work(request, object.spec, notify));
    queues.lock.offer(object.spec.lock, vote);
    sync();
  }
  function onFailure(error: unknown): void {
    live = undefined;
    for (const name of QUEUES) queues[name].expire();
    log.failure(error);
  }
  const own = withQuery(MACHINE_CONFIGS, { fieldSelector: `metadata.name=${machine}` });
  void watchList(client, own, onChange, signal, onFailure);
}

/** A merge patch keeps what it does not name, so what the report lacks is null. */
function asPatch(report: Report | undefined): JsonObject {
  return Object.fromEntries(REPORT_KEYS.map((key) => [key, report?.[key] ?? null]));
}

/** Follows the node unit to its end. */
async function outcomeOf(id: string, notify: Notify): Promise<Outcome> {
  let beatAt = performance.now() + BEAT_EVERY_MS;
  for (let beat = 1; ; await sleep(LOOK_EVERY_MS)) {
    const isDue = performance.now() > beatAt;
    // Asked first, so that a unit that ends in between is not taken for one that died.
    const lives = !isDue || (await exec(["systemctl", "show", "--value", "-p", "MainPID", NODE_UNIT])).trim() !== "0";
    const outcome = await readOutcome(id);
    if (outcome && !outcome.running) return outcome;
    if (!lives) {
      const fix = `The operator plans again. \`journalctl -u ${NODE_UNIT}\` on the machine may say why.`;
      throw new BootkeelError("node.interrupted", "its node controller ended in the middle of an order", { fix });
    }
    if (!isDue) continue;
    notify({ detail: outcome?.detail, beat: beat++ });
    beatAt = performance.now() + BEAT_EVERY_MS;
  }
}

async function earlierJob(): Promise<Job | undefined> {
  const text = await readIfPresent(WORK_FILES.job);
  return text === undefined ? undefined : openJob(text);
}
