import { spawn } from "node:child_process";
import { Duplex, PassThrough, type Readable, type Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { BootkeelError } from "../../base/errors.ts";
import { quoteAll } from "../../base/shell.ts";
import { hostPort } from "../../net/address.ts";
import { lastLines } from "../checked.ts";
import type { Host } from "../host.ts";
import { unreachable } from "./diagnose.ts";
import type { Master } from "./master.ts";

export function forbidsForwarding(master: Master): boolean {
  return master.log.includes("open failed: administratively prohibited");
}

function refused(where: string, target: string, evidence: readonly string[]): BootkeelError {
  return new BootkeelError("host.dial-failed", `cannot connect to ${target} from there`, { where, evidence });
}

function duplexOf(input: Readable, output: Writable, stop: () => void): Duplex {
  const stream = new Duplex({
    allowHalfOpen: false,
    read: () => input.resume(),
    write: (chunk: Buffer, _encoding, done) => output.write(chunk, () => done()),
    final: (done) => {
      output.end();
      done();
    },
    destroy: (error, done) => {
      stop();
      done(error);
    },
  });
  // The reading side tells how the connection ended.
  output.on("error", () => {});
  input.on("data", (chunk: Buffer) => stream.push(chunk) || input.pause());
  input.on("end", () => stream.push(null));
  return stream;
}

/** Fails once the caller has had its turn to listen for errors. */
function failedStream(error: BootkeelError): Duplex {
  const stream = new Duplex({ read: () => {}, write: () => {} });
  setImmediate(() => stream.destroy(error));
  return stream;
}

/** A connection by `ssh -W`, or nothing if the server forbids forwarding. */
export async function forward(
  master: Master,
  where: string,
  address: string,
  port: number,
): Promise<Duplex | undefined> {
  const target = hostPort(address, port);
  const child = spawn("ssh", master.clientArguments(["-v", "-W", target]), { detached: true });
  const opened = await new Promise<boolean>((resolve, reject) => {
    let log = "";
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      log += text;
      if (log.includes("master session id")) resolve(true);
    });
    child.stderr.on("end", () => resolve(false));
    child.on("error", reject);
  });
  if (opened) {
    return duplexOf(child.stdout, child.stdin, () => {
      child.kill();
      child.stdin.destroy();
      child.stdout.destroy();
    });
  }
  // The reason goes to the master's log, which is another pipe.
  await sleep(5);
  if (!master.alive) throw unreachable(where, "the SSH connection was lost", master.log);
  if (forbidsForwarding(master)) return undefined;
  const reason = [...master.log.matchAll(/open failed: (.*?)\r?$/gm)].at(-1)?.[1];
  return failedStream(refused(where, target, reason ? [reason] : []));
}

const RELAY = `exec 3<>"/dev/tcp/$0/$1" || exit; exec 4<&0; cat <&3 & from=$!
{ cat <&4 >&3; kill $from; } >/dev/null 2>&1 & wait $from; exit 0`;

/** A connection that bash makes in a session, for servers that forbid forwarding. */
export function relay(host: Host, address: string, port: number): Duplex {
  const [toMachine, fromMachine] = [new PassThrough(), new PassThrough()];
  const stopped = new AbortController();
  const received = new PassThrough();
  const stream = duplexOf(received, toMachine, () => stopped.abort());
  fromMachine.pipe(received, { end: false });
  const script = `exec ${quoteAll(["bash", "-c", RELAY, address, String(port)])}`;
  host.run(script, { stdin: () => toMachine, stdout: fromMachine, signal: stopped.signal }).then(
    ({ code, stderr }) => {
      if (code !== 0) stream.destroy(relayFailure(host.label, hostPort(address, port), code, stderr));
      else if (fromMachine.readableEnded) received.end();
      else fromMachine.on("end", () => received.end());
    },
    (error: Error) => stream.destroy(error),
  );
  return stream;
}

function relayFailure(where: string, target: string, code: number, stderr: string): BootkeelError {
  if (code !== 127) return refused(where, target, lastLines(stderr, 1));
  return new BootkeelError("ssh.forwarding-forbidden", "its sshd forbids forwarding, and it has no bash to stand in", {
    where,
    fix: "Set `AllowTcpForwarding local` in its sshd_config, or install bash there.",
  });
}
