import type { IncomingMessage, RequestListener, ServerResponse } from "node:http";
import { join } from "node:path";
import { BootkeelError, messageOf } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import { assetIn, sendFile } from "./assets.ts";
import { type Answer, MachineAnswers, type MachineService, refused } from "./machines.ts";
import { environmentLines, labelsOf, matchedText, matchGroup } from "./matchbox.ts";
import { IPXE_CHAIN, LOADERS } from "./scripts.ts";

export interface NetbootService extends MachineService {
  /** Left out, machines are told the address at which they reached the server. */
  readonly url?: string;
  /** Files in the cache, or small ones whole, by their path under the server. */
  readonly assets: ReadonlyMap<string, string | Buffer>;
  /** A Matchbox data folder. */
  readonly matchbox?: string;
}

const MATCHED = ["/ipxe", "/grub", "/ignition", "/metadata", "/generic"];
const REPORTS = ["/installed", "/refused"];
const NOT_FOUND = refused(404, "There is no such thing here.");

/** Matchbox's HTTP API, and the installer's reports. */
export function netbootListener(service: NetbootService): RequestListener {
  const machines = new MachineAnswers(service);
  return (request, response) => {
    respond(service, machines, request, response).catch((error: unknown) => {
      report(service.task, error);
      // Ignition and the installer try again after a 5xx, by when the operator may have mended it.
      if (response.headersSent) response.destroy();
      else send(response, refused(500, "The server's log says what failed."));
    });
  };
}

async function respond(
  service: NetbootService,
  machines: MachineAnswers,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const { method = "", url: target = "", headers } = request;
  const [path = ""] = target.split("?");
  if (Number(headers["content-length"] ?? 0) > 0 || headers["transfer-encoding"]) {
    return send(response.setHeader("connection", "close"), refused(413, "No request here has a body."));
  }
  const allowed = REPORTS.includes(path) ? ["POST"] : ["GET", "HEAD"];
  if (!allowed.includes(method)) return send(response.setHeader("allow", allowed), refused(405, `Use ${allowed[0]}.`));
  if (path.startsWith("/assets/")) {
    const { assets, matchbox } = service;
    const file =
      assets.get(path) ?? (matchbox && (await assetIn(join(matchbox, "assets"), path.slice("/assets/".length))));
    if (Buffer.isBuffer(file)) return send(response, { body: file, type: "application/octet-stream" });
    return file ? sendFile(request, response, file) : send(response, NOT_FOUND);
  }
  if (path === "/boot.ipxe" || path === "/boot.ipxe.0") return send(response, { body: IPXE_CHAIN });
  if (!REPORTS.includes(path) && !MATCHED.includes(path)) return send(response, NOT_FOUND);

  // The Host header is written into boot scripts.
  const server = service.url ?? `http://${headers.host ?? ""}`;
  if (!/^http:\/\/[\w.:[\]-]+$/.test(server) || !URL.canParse(server)) return send(response, refused(400, "Bad Host."));
  const url = new URL(target, server);
  const labels = labelsOf(url.searchParams);
  const address = (request.socket.remoteAddress ?? "").replace(/^::ffff:/, "");
  const machine = service.machines.get(labels.mac ?? "");
  if (machine) {
    const asked = { machine, server, address };
    const loader = LOADERS[path];
    if (loader) return send(response, await machines.bootScript(asked, loader));
    if (path === "/installed") return send(response, await machines.installed(asked));
    if (path === "/refused") {
      const query = url.searchParams;
      return send(response, await machines.refusal(asked, query.get("why") ?? "", query.get("disks") ?? ""));
    }
    if (path === "/metadata") return send(response, { body: environmentLines(machine.metadata) });
    if (path !== "/ignition") return send(response, NOT_FOUND);
    if (labels.os !== "installed") return send(response, await machines.installerConfig(asked));
    return send(response, method === "HEAD" ? refused(405, "Use GET.") : await machines.systemConfig(asked));
  }
  const match = service.matchbox ? await matchGroup(service.matchbox, url) : undefined;
  if (match) {
    const body = REPORTS.includes(path) ? undefined : await matchedText(match, path);
    const type = path === "/ignition" ? "application/json" : undefined;
    return send(response, body === undefined ? NOT_FOUND : { body, type });
  }
  if (labels.mac && LOADERS[path] && (await service.installs.noteStranger(labels.mac, address))) {
    service.task.emit({ type: "notice", message: `${labels.mac} (${address}) asked to boot, and is not in the file.` });
  }
  send(response, NOT_FOUND);
}

function send(response: ServerResponse, { status = 200, type = "text/plain; charset=utf-8", body }: Answer): void {
  response.writeHead(status, {
    "content-type": type,
    "content-length": Buffer.byteLength(body),
    "cache-control": "no-store",
  });
  response.end(body);
}

function report(task: Task, error: unknown): void {
  const { where, fix } = error instanceof BootkeelError ? error : { where: undefined, fix: undefined };
  task.emit({ type: "warning", message: `${where ? `${where}: ` : ""}${messageOf(error)}.${fix ? ` ${fix}` : ""}` });
}
