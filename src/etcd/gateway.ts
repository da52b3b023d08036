import { Agent, type IncomingMessage, request } from "node:http";
import type { Duplex } from "node:stream";
import { BootkeelError, messageOf, tried } from "../base/errors.ts";
import { within } from "../base/promises.ts";
import type { Secret } from "../base/secret.ts";
import { type TlsPeers, tlsOver } from "../net/tls.ts";

export interface EtcdConnection extends Omit<TlsPeers, "key"> {
  /** Gives a stream to the member's client port. */
  readonly dial: () => Promise<Duplex>;
  readonly key: Secret;
  /** How long the member may stay silent. The default outlasts etcd's own time-out, whose error says more. */
  readonly patienceMs?: number;
}

const DEFAULT_PATIENCE_MS = 15_000;

/** etcd's JSON gateway, over one kept-alive TLS connection that is dialled again after it drops. */
export class Gateway {
  readonly #connection: EtcdConnection;
  readonly #agent = new Agent({ keepAlive: true, maxSockets: 1 });
  #closed = false;
  #lastAssigned: Promise<void> = Promise.resolve();

  constructor(connection: EtcdConnection) {
    this.#connection = connection;
    this.#agent.createConnection = (_options, done) => {
      this.#connect().then(
        (socket) => done?.(null, socket),
        (error: Error) => (done as (error: Error) => void)(error),
      );
      return undefined;
    };
  }

  /** The answer's messages: one for a plain call, many for a stream. */
  async *messages<T>(path: string, body: object, patienceMs?: number): AsyncGenerator<T> {
    let refusal: string | undefined;
    // A refusal is read to its end too, which keeps the connection.
    for await (const { line, status } of this.#exchange(`/v3/${path}`, body, patienceMs)) {
      const answer = parseAnswer(line, status);
      refusal ??= answer.refusal;
      if (refusal === undefined) yield answer.message as T;
    }
    if (refusal !== undefined) throw this.#refusal(refusal);
  }

  /** The lines of a page that is plain text. */
  async lines(path: string, patienceMs?: number): Promise<string[]> {
    const lines: string[] = [];
    for await (const { line, status } of this.#exchange(path, undefined, patienceMs)) {
      if (status !== 200) throw this.#refusal(`HTTP ${status}: ${line.slice(0, 200)}`);
      lines.push(line);
    }
    return lines;
  }

  close(): void {
    this.#closed = true;
    this.#agent.destroy();
  }

  async *#exchange(
    path: string,
    body: object | undefined,
    patienceMs: number | undefined,
  ): AsyncGenerator<{ line: string; status: number | undefined }> {
    const patience = patienceMs ?? this.#connection.patienceMs ?? DEFAULT_PATIENCE_MS;
    const abandon = new AbortController();
    const bounded = <V>(work: Promise<V>): Promise<V> =>
      within(patience, work, () => Promise.reject(new Error(`it was silent for ${patience / 1000} s`)));
    let finished = false;
    try {
      const response = await bounded(this.#send(path, body, abandon.signal));
      const lines = linesOf(response);
      for (let line = await bounded(lines.next()); !line.done; line = await bounded(lines.next())) {
        yield { line: line.value, status: response.statusCode };
      }
      finished = true;
    } catch (cause) {
      if (cause instanceof BootkeelError) throw cause;
      throw new BootkeelError("etcd.unreachable", `etcd did not answer: ${messageOf(cause)}`, {
        where: this.#connection.host,
        fix: "Check that etcd runs on that machine, with `bootkeel status`.",
        cause,
      });
    } finally {
      if (!finished) abandon.abort();
    }
  }

  #send(path: string, body: object | undefined, signal: AbortSignal): Promise<IncomingMessage> {
    const options = { agent: this.#agent, host: this.#connection.host, path, method: body ? "POST" : "GET", signal };
    return new Promise((resolve, reject) => {
      // The agent does not count a connection that is still being dialled, so requests wait their turn for one.
      this.#lastAssigned = this.#lastAssigned.then(
        () =>
          new Promise((assigned) => {
            signal.addEventListener("abort", () => assigned());
            if (signal.aborted) return assigned();
            request(options, resolve)
              .once("socket", () => assigned())
              .on("error", reject)
              .end(JSON.stringify(body));
          }),
      );
    });
  }

  async #connect(): Promise<Duplex> {
    const key = this.#connection.key.reveal();
    const stream = await this.#connection.dial();
    if (this.#closed) {
      stream.destroy();
      throw new Error("the client was closed");
    }
    // An open request reports the error. An idle connection is just dialled again.
    return tlsOver(stream, { ...this.#connection, key }).on("error", () => {});
  }

  #refusal(text: string): BootkeelError {
    const code = ERROR_CODES.find(([pattern]) => pattern.test(text))?.[1] ?? "etcd.refused";
    return new BootkeelError(code, `etcd answered: ${text}`, { where: this.#connection.host });
  }
}

const ERROR_CODES: readonly (readonly [RegExp, string])[] = [
  [/learner member which is in sync with leader/, "etcd.learner-not-in-sync"],
  [/unhealthy cluster|not enough started members/, "etcd.unhealthy-cluster"],
  [/can only promote a learner member$/, "etcd.not-a-learner"],
  [/too many learner members/, "etcd.too-many-learners"],
  [/member not found/, "etcd.member-not-found"],
  [/Peer URLs already exists/, "etcd.member-exists"],
  [/database space exceeded/, "etcd.no-space"],
  [/corrupt cluster/, "etcd.corrupt"],
  [/not leader/, "etcd.not-leader"],
  [/no leader|request timed out|leader changed/, "etcd.no-quorum"],
];

function parseAnswer(line: string, status: number | undefined): { message?: unknown; refusal?: string } {
  const message: { message?: string; error?: string | { message?: string } } | undefined = tried(() =>
    JSON.parse(line),
  );
  if (!message) return { refusal: `HTTP ${status}: ${line.slice(0, 200)}` };
  if (status === 200 && !message.error) return { message };
  const text = typeof message.error === "object" ? message.error.message : (message.message ?? message.error);
  return { refusal: text ?? `HTTP ${status}` };
}

async function* linesOf(response: IncomingMessage): AsyncGenerator<string, void> {
  let partial = "";
  for await (const chunk of response.setEncoding("utf8")) {
    const lines = (partial + chunk).split("\n");
    partial = lines.pop() ?? "";
    yield* lines.filter((line) => line !== "");
  }
  if (partial !== "") yield partial;
}
