import { setTimeout as sleep } from "node:timers/promises";
import { BootkeelError, messageOf } from "../../base/errors.ts";
import { Secret } from "../../base/secret.ts";
import { quoteAll } from "../../base/shell.ts";
import type { Machine } from "../../config/machine.ts";
import { EtcdClient } from "../../etcd/client.ts";
import type { EtcdConnection } from "../../etcd/gateway.ts";
import { runChecked } from "../../host/checked.ts";
import type { Host } from "../../host/host.ts";
import { hasStatus, KubeClient, type KubeEndpoint } from "../../kube/client.ts";
import type { Credentials, KeyPair } from "../../pki/credentials.ts";
import type { Platform } from "../../platforms/platform.ts";
import { ETCD_HEALTHCHECK_PAIR, INSTALLER_PAIR, PATHS, type PairPaths } from "../../render/paths.ts";
import { PORTS } from "../../render/ports.ts";
import type { MachineFacts } from "../observed.ts";

type ConnectionCredentials = Pick<Credentials, "authority" | "leaf">;
type Identity = KeyPair & { readonly ca: string };

const FAILOVER_ATTEMPTS = 40;
const FAILOVER_DELAY_MS = 500;
const BREAK_GLASS_LIFETIME_MS = 60 * 60_000;

/** How machines are reached. A simulation also brings its own clients, and its own answer to the script that observes. */
export interface Transport extends Pick<Platform, "connect"> {
  readonly api?: (endpoint: KubeEndpoint) => KubeClient;
  readonly etcd?: (connection: EtcdConnection) => EtcdClient;
  readonly gatherFacts?: (host: Host) => Promise<MachineFacts>;
}

/**
 * The connections of one run: one to each machine, and through them to the API servers and to etcd. Going through
 * the machines needs no route from the operator to the cluster but the one that is known to work.
 */
export class Connections {
  /** The controllers to choose from for `withApi`. */
  controllers: readonly Machine[] = [];
  /** Undefined without the state's key: the controllers' own copies are then read as root. */
  credentials: ConnectionCredentials | undefined;
  readonly transport: Transport;
  readonly #hosts = new Map<string, Host>();
  readonly #apis = new Map<string, Promise<KubeClient>>();
  readonly #etcds = new Map<string, Promise<EtcdClient>>();
  #chosen: Machine | undefined;

  constructor(transport: Transport) {
    this.transport = transport;
  }

  host(machine: Machine): Host {
    return cached(this.#hosts, keyOf(machine), () => this.transport.connect(machine));
  }

  apiAt(controller: Machine): Promise<KubeClient> {
    return cachedUnlessFailed(this.#apis, keyOf(controller), async () =>
      this.#apiClient(controller, await this.#identity(controller, "installer", "kubernetes")),
    );
  }

  etcdAt(machine: Machine): Promise<EtcdClient> {
    return cachedUnlessFailed(this.#etcds, keyOf(machine), async () => {
      const identity = await this.#identity(machine, "etcd-healthcheck-client", "etcd");
      const dial = () => this.host(machine).dial("127.0.0.1", PORTS.etcdClient);
      const connection = { ...identity, dial, host: "127.0.0.1" };
      return this.transport.etcd?.(connection) ?? new EtcdClient(connection);
    });
  }

  /** Runs `work`, which must be safe to repeat, against a ready API server, and against another if that one fails. */
  async withApi<T>(work: (client: KubeClient) => Promise<T>, signal?: AbortSignal): Promise<T> {
    for (let attempt = 1; ; attempt++) {
      try {
        this.#chosen ??= await this.#firstReady();
        return await this.#asInstaller(this.#chosen, work);
      } catch (error) {
        const passing = hasStatus(error, 0, 429, 500, 503, 504) || error instanceof NoApiServer;
        if (!passing || attempt === FAILOVER_ATTEMPTS) throw error;
        this.#chosen = undefined;
        await sleep(attempt === 1 ? 0 : FAILOVER_DELAY_MS, undefined, { signal });
      }
    }
  }

  /** Saves `withApi` the search. */
  prefer(controller: Machine): void {
    this.#chosen = controller;
  }

  /** Drops the connections to a machine that is rebooted or removed. */
  async disconnect(machine: Machine): Promise<void> {
    const key = keyOf(machine);
    if (this.#chosen && keyOf(this.#chosen) === key) this.#chosen = undefined;
    await this.#drop(key);
  }

  /** Drops the API and etcd clients, so that the next ones use `credentials` as they are now. */
  async renewClients(): Promise<void> {
    await Promise.all([...this.#hosts.keys()].map((key) => this.#dropClients(key)));
  }

  async close(): Promise<void> {
    await Promise.all([...this.#hosts.keys()].map((key) => this.#drop(key)));
  }

  async #drop(key: string): Promise<void> {
    await this.#dropClients(key);
    const host = this.#hosts.get(key);
    this.#hosts.delete(key);
    await host?.close();
  }

  async #dropClients(key: string): Promise<void> {
    for (const clients of [this.#apis, this.#etcds]) {
      const client = clients.get(key);
      clients.delete(key);
      await (await client?.catch(() => undefined))?.close();
    }
  }

  async #firstReady(): Promise<Machine> {
    const ready = async (controller: Machine): Promise<Machine> => {
      await (await this.apiAt(controller)).text("/readyz");
      return controller;
    };
    try {
      return await Promise.any(this.controllers.map(ready));
    } catch (error) {
      const errors: readonly unknown[] = error instanceof AggregateError ? error.errors : [error];
      throw new NoApiServer(this.controllers.map(({ name }, index) => `${name}: ${messageOf(errors[index])}`));
    }
  }

  /** The installer's binding does not exist in a new cluster, and can be deleted: only then is the glass broken. */
  async #asInstaller<T>(controller: Machine, work: (client: KubeClient) => Promise<T>): Promise<T> {
    try {
      return await work(await this.apiAt(controller));
    } catch (error) {
      if (!this.credentials || !hasStatus(error, 403) || !/"bootkeel:installer" cannot/.test(error.message))
        throw error;
      const { issueLeaf } = await import("../../pki/issue.ts");
      const { bundle, signer } = this.credentials.authority("kubernetes");
      const pair = await issueLeaf(
        signer,
        { commonName: "bootkeel:break-glass", organizations: ["system:masters"], usages: ["client"] },
        { now: new Date(), lifetimeMs: BREAK_GLASS_LIFETIME_MS, algorithm: "ecdsa" },
      );
      const client = this.#apiClient(controller, { ...pair, ca: bundle });
      try {
        return await work(client);
      } finally {
        client.close();
      }
    }
  }

  #apiClient(controller: Machine, { ca, cert, key }: Identity): KubeClient {
    const dial = () => this.host(controller).dial("127.0.0.1", PORTS.api);
    // A name that kubeadm's certificates have too.
    const endpoint = { dial, host: "kubernetes", ca, cert, key: key.reveal() };
    return this.transport.api?.(endpoint) ?? new KubeClient(endpoint);
  }

  async #identity(machine: Machine, leaf: string, ca: "kubernetes" | "etcd"): Promise<Identity> {
    const host = this.host(machine);
    if (this.credentials) return { ...this.credentials.leaf(leaf), ca: this.credentials.authority(ca).bundle };
    return ca === "etcd"
      ? readIdentity(host, PATHS.etcdCa, ETCD_HEALTHCHECK_PAIR)
      : readIdentity(host, PATHS.ca, INSTALLER_PAIR);
  }
}

class NoApiServer extends BootkeelError {
  constructor(evidence: readonly string[]) {
    super("api.unreachable", "no API server is ready", {
      evidence,
      fix: "Run `bootkeel status` to see which part is down, and `bootkeel apply` to repair it.",
    });
  }
}

async function readIdentity(host: Host, caPath: string, pair: PairPaths): Promise<Identity> {
  const script = `set -e; for file in ${quoteAll([caPath, pair.cert, pair.key])}; do cat "$file"; echo '%'; done`;
  const [ca = "", cert = "", key = ""] = (await runChecked(host, script, "read its client certificate")).split("%\n");
  return { ca, cert, key: Secret.of(key) };
}

function keyOf(machine: Machine): string {
  return `${machine.name} ${machine.address}`;
}

function cached<T>(cache: Map<string, T>, key: string, make: () => T): T {
  const value = cache.get(key) ?? make();
  cache.set(key, value);
  return value;
}

function cachedUnlessFailed<T>(cache: Map<string, Promise<T>>, key: string, make: () => Promise<T>): Promise<T> {
  return cached(cache, key, () =>
    make().catch((error: unknown) => {
      cache.delete(key);
      throw error;
    }),
  );
}
