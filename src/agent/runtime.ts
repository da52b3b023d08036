import { connect as connectHttp2 } from "node:http2";
import { connect } from "node:net";
import { within } from "../base/promises.ts";
import { UNITS } from "../render/paths.ts";
import { type RoleContext, reconciler } from "./reconciler.ts";
import { type Exec, exec } from "./system.ts";

const ASK_EVERY_MS = 5000;
const ANSWER_MS = 5000;
/** In a row, from one process: about half a minute, and before the Node would turn NotReady. */
const SILENCES = 3;

/**
 * Ends a containerd that has hung, so that systemd starts it again. That is safe, since containers and their shims
 * outlive it. One that is starting, or that answers with an error, would gain nothing and is left alone.
 */
export function watchRuntime(context: RoleContext, socket: string): void {
  const look = runtimeWatch(context, () => isSilent(socket, ANSWER_MS), exec);
  reconciler(context, look, ASK_EVERY_MS)();
}

export function runtimeWatch({ log }: RoleContext, ask: () => Promise<boolean>, exec: Exec): () => Promise<void> {
  let silent = { pid: 0, times: 0 };
  return async () => {
    const pid = (await ask()) ? await activePid(exec) : 0;
    silent = { pid, times: pid === silent.pid ? silent.times + 1 : 1 };
    if (pid === 0 || silent.times < SILENCES) return;
    log.failure(`containerd (pid ${pid}) has not answered ${SILENCES} times in a row; restarting it`);
    process.kill(pid, "SIGKILL");
  };
}

async function activePid(exec: Exec): Promise<number> {
  const unit = await exec(["systemctl", "show", "-p", "ActiveState", "-p", "MainPID", UNITS.containerd]);
  return /^ActiveState=active$/m.test(unit) ? Number(/^MainPID=(\d+)$/m.exec(unit)?.[1] ?? 0) : 0;
}

/** CRI's Version takes no lock and does no work, so a runtime that is merely busy answers it. */
export function isSilent(socket: string, ms: number): Promise<boolean> {
  const stream = connect(socket);
  const session = connectHttp2("http://cri", { createConnection: () => stream });
  const heard = new Promise<false>((resolve) => {
    const hear = (): void => resolve(false);
    session
      .on("error", hear)
      .request({ ":method": "POST", ":path": "/runtime.v1.RuntimeService/Version", "content-type": "application/grpc" })
      .on("error", hear)
      .on("response", hear)
      .end(Buffer.alloc(5));
  });
  return within(ms, heard, () => true).finally(() => {
    session.destroy();
    stream.destroy();
  });
}
