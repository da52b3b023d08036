import { randomBytes } from "node:crypto";
import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";
import pLimit from "p-limit";
import { within } from "../../base/promises.ts";
import { assignments, quoteAll } from "../../base/shell.ts";
import type { Machine } from "../../config/machine.ts";
import { ANSWER_MS } from "../../host/deadline.ts";
import type { Host } from "../../host/host.ts";
import type { Blob } from "../../release/release.ts";
import { FIREWALL_FUNCTIONS } from "../../render/host/script.ts";
import { PORTS } from "../../render/ports.ts";
import { MACHINE_HOME } from "../machine/install-manifest.ts";
import { withNode } from "../machine/scripts.ts";
import admit from "./admit.sh?raw";
import { staging } from "./delivery.ts";

const FETCHES_AT_ONCE = 8;
/** A firewall may be reloaded between its opening and the fetch, as `prepare-host` does once. */
const OPENINGS_A_FETCH = 2;
const SLOWEST_BYTES_A_SECOND = 250_000;
const HEARTBEAT_MS = 5000;
/** A network that fails closes no connection, so the server also ends when it has heard nothing for this long. */
const SILENCE_MS = 60_000;

/**
 * Its input has lines of `TICKET FILE KEY`, which it confirms, and of `admit ADDRESS`, which it runs a script for.
 * All that it takes from the network is a ticket.
 */
const SERVER = `const [host, port, admit, folder] = process.argv.slice(1), tickets = new Map();
const cipher = (key) => require("crypto").createCipheriv("aes-256-ctr", Buffer.from(key, "hex"), Buffer.alloc(16));
const silence = setTimeout(process.exit, ${SILENCE_MS});
net.createServer((socket) => {
  socket.on("error", () => {}).setTimeout(${SILENCE_MS}, () => socket.destroy()).once("data", (ticket) => {
    const [file, key] = tickets.get(String(ticket)) ?? [];
    if (!tickets.delete(String(ticket))) return socket.destroy();
    stream.pipeline(fs.createReadStream(folder + "/" + file), ...(key ? [cipher(key)] : []), socket, () => {});
  });
}).listen(port, host, () => readline.createInterface(process.stdin).on("close", process.exit).on("line", (line) => {
  const [ticket, ...order] = line.split(" ");
  silence.refresh();
  if (ticket === "admit") console.log(child_process.spawnSync("sh", ["-c", admit, folder, ...order]).stdout?.includes("opened"));
  else if (ticket) tickets.set(ticket, order), console.log(ticket);
}));`;

const DECIPHER = `const key = Buffer.from(process.env.KEY, "hex");
process.stdin.pipe(require("crypto").createDecipheriv("aes-256-ctr", key, Buffer.alloc(16))).pipe(process.stdout);`;

// shellcheck shell=bash
const ASK = `exec 3<>"/dev/tcp/$0/$1" || exit; [ $# = 1 ] || { printf %s "$TICKET" >&3; exec head -c "$2" <&3; }`;

type Fetch = (shell: string) => Promise<boolean>;

/**
 * A machine that keeps archives for the others. Its folder, its server and its openings in the firewall belong to one
 * SSH session, and end with it, however Bootkeel ends.
 */
export class Peer {
  readonly machine: Machine;
  /** Where it keeps them, by their digests. Undefined if it cannot. */
  readonly folder: Promise<string | undefined>;
  readonly #host: Host;
  readonly #answers: AsyncIterator<string>;
  readonly #session: Promise<unknown>;
  readonly #fetches = pLimit(FETCHES_AT_ONCE);
  #orders = new PassThrough();
  #heartbeat: NodeJS.Timeout | undefined;
  #openings = 0;

  /** `host` is a connection of its own, since sshd may allow only one session on each. */
  constructor(machine: Machine, host: Host) {
    this.machine = machine;
    this.#host = host;
    const [address, port] = [machine.address, `${PORTS.sharing}`];
    const admitting = `${FIREWALL_FUNCTIONS}\n${assignments({ address, port })}journal=$0 guest=$1\n${admit}`;
    // Nothing listens until the first line, which comes when another machine wants something.
    const script = `${staging(MACHINE_HOME, "peers")}
${FIREWALL_FUNCTIONS}
journal=$stage; trap 'undo firewall 2> /dev/null; rm -rf "$stage"' EXIT
echo "$stage"; read -r _
${withNode(`${quoteAll(["-e", SERVER, address, port, admitting])} "$stage"`)}`;
    const stdout = new PassThrough();
    const stdin = (): PassThrough => (this.#orders = new PassThrough());
    this.#answers = createInterface(stdout)[Symbol.asyncIterator]();
    this.#session = host.run(script, { stdin, stdout }).catch(() => stdout.end());
    this.folder = this.#answer();
  }

  /** Calls `run` with shell that prints the archive, or something else if it fails. Only Node.js cannot be encrypted. */
  offer(to: Machine, archive: Blob, encrypted: boolean, run: Fetch): Promise<boolean> {
    return this.#fetches(async () => {
      for (let left = OPENINGS_A_FETCH; ; left--) {
        const openings = this.#openings;
        if (await this.#serve(archive, encrypted, run)) return true;
        if (left === 0) return false;
        this.#order(`admit ${to.address}`);
        if ((await this.#answer()) === "true") this.#openings++;
        // Another of that machine's fetches may have been the one to open it.
        if (this.#openings === openings) return false;
      }
    });
  }

  async close(): Promise<void> {
    clearInterval(this.#heartbeat);
    this.#orders.end();
    await within(ANSWER_MS, this.#session, () => {});
    await this.#host.close();
  }

  async #serve(archive: Blob, encrypted: boolean, run: Fetch): Promise<boolean> {
    const [ticket, key] = [randomBytes(16).toString("hex"), encrypted ? randomBytes(32).toString("hex") : ""];
    if (!this.#heartbeat) this.#order("");
    this.#heartbeat ??= setInterval(() => this.#order(""), HEARTBEAT_MS).unref();
    this.#order(`${ticket} ${archive.sha256} ${key}`);
    if ((await this.#answer()) !== ticket) return false;
    const ask = quoteAll(["bash", "--norc", "-c", ASK, this.machine.address, `${PORTS.sharing}`]);
    const seconds = Math.ceil(ANSWER_MS / 1000 + archive.size / SLOWEST_BYTES_A_SECOND);
    // The first connection only finds out, quickly, whether a firewall drops it.
    return run(`(unset BASH_ENV; export TICKET=${ticket} KEY=${key}
timeout 4 ${ask} && timeout ${seconds} ${ask} ${archive.size} | ${encrypted ? withNode(quoteAll(["-e", DECIPHER])) : "cat"})`);
  }

  #order(line: string): void {
    if (this.#orders.writable) this.#orders.write(`${line}\n`);
  }

  async #answer(): Promise<string | undefined> {
    return (await within(ANSWER_MS, this.#answers.next(), () => undefined))?.value;
  }
}
