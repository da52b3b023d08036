import { readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { OWN_ARCH } from "../../base/arch.ts";
import { call, downloadFrom } from "../../boot/join/client.ts";
import type { ImageOffer, OfferedImage } from "../../boot/join/routes.ts";
import { FIND_CTR, LIST_OUR_IMAGES, pinImage } from "../../engine/machine/scripts.ts";
import type { KubeClient } from "../../kube/client.ts";
import { withQuery } from "../../kube/paths.ts";
import type { Pod } from "../../kube/types.ts";
import { watchList } from "../../kube/watch.ts";
import { hostPort } from "../../net/address.ts";
import type { AgentConfig, AgentImages } from "../../render/agent-config.ts";
import { latestPair } from "../connect.ts";
import type { InventoryListener } from "../inventory.ts";
import { type RoleContext, reconciler } from "../reconciler.ts";
import type { Exec } from "../system.ts";

const IMPORT_TIMEOUT_MS = 600_000;
/** Every instance asks the same few controllers. */
const PAUSE_AFTER_FAILURE_MS = 3000;

export interface ImageSurroundings {
  readonly client: KubeClient;
  readonly exec: Exec;
  readonly stateDirectory: string;
}

/**
 * `apply` and the operator never reach a pool's instance, yet the kube-proxy, CoreDNS and addons that they roll out
 * run on it. So it fetches their images from the controllers.
 */
export function startImages(
  context: RoleContext,
  { machine, reader, ca, port }: AgentImages & Pick<AgentConfig, "machine" | "reader">,
  { client, exec, stateDirectory }: ImageSurroundings,
): InventoryListener {
  const { log, signal } = context;
  const archive = join(stateDirectory, "image.tar");
  const oneAtATime = pLimit(1);
  const run = (script: string): Promise<string> =>
    exec(["sh", "-ec", `${FIND_CTR}\n${script}`, "sh", archive], "", IMPORT_TIMEOUT_MS);

  async function importMissing(server: string, offered: readonly OfferedImage[]): Promise<void> {
    const present = (await run(LIST_OUR_IMAGES)).split("\n");
    for (const { storeNames, sha256 } of offered) {
      if (storeNames.every((name) => present.includes(name))) continue;
      await downloadFrom(await credentials(), server, sha256, archive);
      await run(`"$ctr" -n k8s.io images import "$1"\n${pinImage(storeNames)}`).finally(() => rm(archive));
      log.info(`imported ${storeNames[0]}`);
    }
  }
  const credentials = async (): Promise<{ ca: string; cert: string; key: string }> => ({
    ca: await readFile(ca, "utf8"),
    ...latestPair(reader),
  });

  // Each is asked, since in an upgrade one has the new release before the others.
  const controllers = new Map<string, () => void>();
  async function catchUp(server: string): Promise<void> {
    if (!controllers.has(server)) return;
    try {
      const offer = JSON.parse(await text(await call(await credentials(), server, "/images"))) as ImageOffer;
      if (offer.arch === OWN_ARCH) await oneAtATime(importMissing, server, offer.images);
    } catch (error) {
      await sleep(PAUSE_AFTER_FAILURE_MS, undefined, { signal });
      throw error;
    }
  }

  let named = new Set<string>();
  // An upgrade restarts the API servers, and so this watch, before it rolls anything out.
  function onPods(pods: readonly (readonly string[])[], isFreshList: boolean): void {
    const before = named;
    named = new Set(pods.flat());
    if (isFreshList || pods.flat().some((image) => !before.has(image))) for (const ask of controllers.values()) ask();
  }
  const imagesOf = ({ spec }: Pod): string[] =>
    [...(spec.containers ?? []), ...(spec.initContainers ?? [])].map(({ image }) => image);
  const ownPods = withQuery("/api/v1/pods", { fieldSelector: `spec.nodeName=${machine}` });
  void watchList(client, ownPods, onPods, signal, log.failure, imagesOf);

  return ({ machines }) => {
    const servers = machines.flatMap(({ role, addresses: [address] }) =>
      role === "control-plane" && address ? [hostPort(address, port)] : [],
    );
    for (const server of controllers.keys()) if (!servers.includes(server)) controllers.delete(server);
    for (const server of servers.filter((each) => !controllers.has(each))) {
      const ask = reconciler(context, () => catchUp(server));
      controllers.set(server, ask);
      ask();
    }
  };
}
