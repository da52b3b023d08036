import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { parse } from "yaml";
import { messageOf } from "../../../src/base/errors.ts";
import { hasStatus, KubeClient } from "../../../src/kube/client.ts";
import type { Stored } from "../../../src/kube/types.ts";
import { NAMESPACE } from "./workloads.ts";

const WRITES = `/api/v1/namespaces/${NAMESPACE}/secrets`;

interface Kubeconfig {
  readonly clusters: readonly { readonly cluster: Readonly<Record<string, string>> }[];
  readonly users: readonly { readonly user: Readonly<Record<string, string>> }[];
}

export type Dial = (host: string, port: number) => Promise<Socket>;

async function directly(host: string, port: number): Promise<Socket> {
  const socket = connect(port, host);
  await once(socket, "connect");
  return socket;
}

/** A client for each of a kubeconfig's servers. With `trusting`, they take their CA from that other kubeconfig. */
export function clientsOf(kubeconfig: string, trusting = kubeconfig, dial: Dial = directly): KubeClient[] {
  const decoded = (text = ""): string => Buffer.from(text, "base64").toString();
  const user = (parse(kubeconfig) as Kubeconfig).users[0]?.user ?? {};
  return (parse(trusting) as Kubeconfig).clusters.map(({ cluster }) => {
    const { hostname: host, port } = new URL(String(cluster.server));
    return new KubeClient({
      host,
      dial: () => dial(host, Number(port)),
      ca: decoded(cluster["certificate-authority-data"]),
      cert: decoded(user["client-certificate-data"]),
      key: decoded(user["client-key-data"]),
    });
  });
}

/** Writes a Secret and reads it back, again and again, taking the controllers in turn. It retries once, on the next. */
export class Writer {
  /** One for each request, as the pods write them. */
  readonly lines: string[] = [];
  readonly #acknowledged: string[] = [];
  readonly #opened: KubeClient[] = [];
  readonly #finished: Promise<void>;
  readonly #dial: Dial | undefined;
  #clients: readonly KubeClient[] = [];
  #turn = 0;
  #stopping = false;

  constructor(kubeconfig: string, dial?: Dial) {
    this.#dial = dial;
    this.use(kubeconfig);
    this.#finished = this.#write();
  }

  get writes(): number {
    return this.#acknowledged.length;
  }

  use(kubeconfig: string): void {
    this.#clients = clientsOf(kubeconfig, kubeconfig, this.#dial);
    this.#opened.push(...this.#clients);
  }

  /** Acknowledged writes that some controller does not have. */
  async lost(): Promise<string[]> {
    const acknowledged = [...this.#acknowledged];
    const lists = await Promise.all(this.#clients.map((client) => client.list<Stored>(WRITES)));
    const held = lists.map((list) => new Set(list.map(({ metadata }) => metadata.name)));
    return acknowledged.filter((name) => held.some((names) => !names.has(name)));
  }

  async stop(): Promise<void> {
    this.#stopping = true;
    await this.#finished;
    for (const client of this.#opened) client.close();
  }

  async #write(): Promise<void> {
    for (let count = 0; !this.#stopping; count++) {
      const name = `write-${count}`;
      const body = { apiVersion: "v1", kind: "Secret", metadata: { name }, stringData: { name } };
      const written = await this.#request((client, isRetry) =>
        client.request("POST", WRITES, { body }).catch((error: unknown) => {
          // The first try arrived, and only its answer was lost.
          if (!(isRetry && hasStatus(error, 409))) throw error;
        }),
      );
      if (written) {
        this.#acknowledged.push(name);
        await this.#request((client) => client.request("GET", `${WRITES}/${name}`));
      }
      await sleep(200);
    }
  }

  async #request(send: (client: KubeClient, isRetry: boolean) => Promise<unknown>): Promise<boolean> {
    const attempt = (isRetry: boolean): Promise<string | undefined> =>
      send(this.#clients[this.#turn++ % this.#clients.length] as KubeClient, isRetry).then(() => undefined, messageOf);
    const first = await attempt(false);
    const last = first && (await attempt(true));
    const outcome = last ? "failed" : first ? "retried" : "ok";
    this.lines.push(`writer ${outcome} ${new Date().toISOString()} ${first ?? ""}; ${last ?? ""}`);
    return !last;
  }
}
