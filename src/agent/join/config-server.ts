import { readFile, readlink, stat } from "node:fs/promises";
import { join } from "node:path";
import { ignoring } from "../../base/errors.ts";
import { openStored } from "../../base/stored.ts";
import { whenChanged } from "../../base/when-changed.ts";
import { firstStage, runtimeOf } from "../../boot/join/first-stage.ts";
import { listen, Refusal } from "../../boot/join/http.ts";
import { configPoolOf } from "../../boot/join/pointer.ts";
import { type ConfigSource, configRoutes, joinedAlready } from "../../boot/join/routes.ts";
import { type Subject, subjectKey } from "../../boot/join/token.ts";
import type { KubeClient } from "../../kube/client.ts";
import { hasJoined, type Node } from "../../kube/types.ts";
import { watchList } from "../../kube/watch.ts";
import { hostPort } from "../../net/address.ts";
import type { Blob } from "../../release/release.ts";
import type { AgentConfigServer } from "../../render/agent-config.ts";
import { asTrustAnchors } from "../../render/components/trust-anchors.ts";
import type { Inventory } from "../../render/inventory.ts";
import { type Catalog, isBulky, packedFiles, type ServedConfig } from "../../render/join/setup.ts";
import type { CachedArtifact } from "../../render/machine-config.ts";
import { type Nodes, requirePoolAddress, requireVacant } from "../approver/admission.ts";
import type { InventoryListener } from "../inventory.ts";
import { type RoleContext, reconciler } from "../reconciler.ts";
import { renderedFormat } from "../rendered-format.ts";
import { poolsOf } from "./pools.ts";

const LOOK_FOR_DEPARTED_MS = 15_000;

const read = (path: string): Promise<string> => readFile(path, "utf8");

/** Serves workers that join with a token. It holds no controller's configuration, so it can give none away. */
export async function startConfigServer(
  context: RoleContext,
  settings: AgentConfigServer & { readonly kubeletsCa: string },
  client: KubeClient,
): Promise<InventoryListener> {
  const { log, signal } = context;
  let inventory: Inventory | undefined;
  let nodes: Nodes | undefined;
  const pools = poolsOf(client, () => nodes ?? new Map(), log);
  const catalog = whenChanged([settings.catalog], async () =>
    openStored<Catalog>(await read(settings.catalog), renderedFormat(settings.catalog, {})),
  );
  const { serving } = settings;
  const [ca, cert, key] = await Promise.all([read(settings.ca), read(serving.cert), read(serving.key)]);
  const clientCas = asTrustAnchors(await read(settings.kubeletsCa));

  const source = async (): Promise<ConfigSource> => {
    // Without these it cannot know which tokens are revoked or spent.
    if (!inventory?.tokens || !nodes) throw new Refusal(503, "this control-plane node has not heard from the API yet");
    const posts = { "/join": pools.join, "/report": async () => ({}) };
    return { ...servedFrom({ settings, ca, catalog, inventory, nodes }), tokens: inventory.tokens, posts };
  };
  const handle = configRoutes(source, { refused: log.failure, failed: log.failure });
  // A port that is taken must not stop the agent's other roles.
  reconciler(context, async () => {
    const listener = await listen(settings.host, settings.port);
    listener.offer({ secure: { cert, key, clientCas, handle } });
    signal.addEventListener("abort", () => void listener.close());
  })();

  const onNodes = (items: readonly Node[]): void => {
    nodes = new Map(items.map((node) => [node.metadata.name, node]));
  };
  void watchList(client, "/api/v1/nodes", onNodes, signal, log.failure);
  const prune = reconciler(context, pools.deleteDeparted, LOOK_FOR_DEPARTED_MS);
  return (latest) => {
    inventory = latest;
    prune();
  };
}

interface LocalState {
  readonly settings: AgentConfigServer;
  readonly ca: string;
  readonly catalog: () => Promise<Catalog>;
  readonly inventory: Inventory;
  readonly nodes: Nodes;
}

function servedFrom({ settings, ca, catalog, inventory, nodes }: LocalState): Omit<ConfigSource, "tokens" | "posts"> {
  const poolOf = ({ kind, name }: Subject) => inventory.pools?.find((pool) => kind === "pool" && pool.name === name);
  const offerFor = async (subject: Subject): Promise<ServedConfig> => {
    const offer = (await catalog()).offers[subjectKey(subject)];
    const listed = poolOf(subject) ?? inventory.machines.find(({ name }) => name === subject.name);
    if (offer && listed) return offer;
    throw new Refusal(503, `this control-plane node does not know ${subject.name}: \`bootkeel apply\` tells it`);
  };
  const archive = async (sha256: string): Promise<Blob | undefined> => {
    const path = join(settings.stock, sha256);
    return stat(path).then(({ size }) => ({ path, sha256, size }), ignoring("ENOENT"));
  };
  const cached = async ({ id, name }: CachedArtifact): Promise<Blob> => {
    const blob = await readlink(join(settings.stock, id)).then(archive, ignoring("ENOENT"));
    if (!blob) throw new Refusal(503, `this control-plane node does not hold ${name} yet: \`bootkeel apply\` sends it`);
    return blob;
  };
  return {
    async admit(claims) {
      const machine = inventory.machines.find(({ name }) => claims.kind === "machine" && name === claims.name);
      if (machine && hasJoined(nodes.get(machine.name))) throw joinedAlready(machine.name);
      if (machine && machine.role !== "worker") throw new Refusal(403, "control-plane nodes serve only workers");
      return configPoolOf((await offerFor(claims)).config.machine);
    },
    async ignition(caller) {
      const [offer, { controllers, code }] = [await offerFor(caller.claims), await catalog()];
      // Straight to a controller, so that no balancer hides an instance's address.
      const direct = controllers.map((address) => hostPort(address, settings.port));
      const servers = caller.claims.kind === "pool" ? direct : [...new Set([caller.server, ...direct])];
      return firstStage(caller, { offer, ca, servers, code, runtime: (await cached(runtimeOf(offer))).sha256 });
    },
    async setup({ claims, peer }) {
      const pool = poolOf(claims);
      if (pool) {
        const { machines } = inventory;
        requirePoolAddress(pool, peer);
        requireVacant(
          machines.filter(({ member }) => !member),
          machines.filter(({ member }) => member),
          nodes,
          [peer],
        );
      }
      const { config, needs } = await offerFor(claims);
      const { clusterId, cluster, release, addonImages, texts } = await catalog();
      const blobs = needs.map(async (item) => {
        const { sha256, size } = await cached(item);
        return [item.id, { sha256, size }] as const;
      });
      const own = packedFiles(config)
        .filter(({ sha256 }) => !isBulky(texts[sha256]))
        .map(async ({ sha256 }) => [sha256, texts[sha256] ?? (await read(join(settings.secrets, sha256)))] as const);
      const [found, filled] = await Promise.all([Promise.all(blobs), Promise.all(own)]);
      const parts = { blobs: Object.fromEntries(found), texts: Object.fromEntries(filled) };
      return { version: 1, clusterId, cluster, release, addonImages, config, ...parts };
    },
    async images(user) {
      const pool = inventory.machines.find(({ name }) => user === `system:node:${name}`)?.member?.pool;
      if (pool === undefined) throw new Refusal(403, "that certificate is not of a pool's instance");
      const [{ arch, needs }, { release }] = [await offerFor({ kind: "pool", name: pool }), await catalog()];
      const images = needs
        .filter((item) => item.kind !== "program")
        .map(async (item) => ({
          storeNames: item.kind === "addon" ? item.storeNames : [release.images[item.name].storeName],
          sha256: (await cached(item)).sha256,
        }));
      return { version: 1, arch, images: await Promise.all(images) };
    },
    async blob(digest) {
      const text = (await catalog()).texts[digest];
      return isBulky(text) ? Buffer.from(text) : archive(digest);
    },
  };
}
