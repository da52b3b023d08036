import { quoteAll } from "../../base/shell.ts";
import { ANSWER_MS } from "../../host/deadline.ts";
import type { Host } from "../../host/host.ts";
import { PATHS } from "../../render/paths.ts";
import { withNode } from "../machine/scripts.ts";

/** containerd runs on without a plugin that fails to load, so waiting does not help. */
export const NO_CRI = "it runs without its CRI plugin, so the kubelet cannot use it";

/** Defines `call`, which speaks gRPC to CRI, and `end`, which prints what is wrong. */
const CRI_CLIENT = `const [socket, seconds] = process.argv.slice(1);
function end(problem) { if (problem) console.log(problem); process.exit(); }
setTimeout(end, seconds * 1000, "it does not answer over CRI");
const failed = (error) => end("its socket gives " + (error.cause ?? error).code);
const session = require("http2").connect("http://cri", { createConnection: () => require("net").connect(socket) });
session.on("error", failed);
function call(method, framed, then) {
  const chunks = [];
  let outcome = {};
  const note = (headers) => { outcome = { ...outcome, ...headers }; };
  const said = () => require("querystring").unescape(outcome["grpc-message"] ?? "no answer");
  session
    .request({ ":method": "POST", ":path": "/runtime.v1.RuntimeService/" + method, "content-type": "application/grpc", te: "trailers" })
    .on("error", failed).on("response", note).on("trailers", note).on("data", (chunk) => chunks.push(chunk))
    .on("close", () => then(outcome["grpc-status"], said(), Buffer.concat(chunks)))
    .end(framed);
}`;

/** Calls CRI's Status, as the kubelet does. An empty gRPC message is five zero bytes. */
export const CRI_QUERY = `${CRI_CLIENT}
call("Status", Buffer.alloc(5), (status, said) => end({ 0: "", 12: ${JSON.stringify(NO_CRI)} }[status] ?? "its CRI answers: " + said));`;

/** Prints one line if the runtime is not doing its job. */
export const ASK_RUNTIME = withNode(quoteAll(["-e", CRI_QUERY, PATHS.containerdSocket, "5"]));

export async function runtimeProblem(host: Host): Promise<string | undefined> {
  return (await host.run(ASK_RUNTIME, { timeoutMs: ANSWER_MS })).stdout.trim() || undefined;
}

const ANSWER_SECONDS = 60;

/**
 * Has CRI start a sandbox on the machine's network and remove it, and prints what went wrong. The kubelet collects one
 * that is left behind. The numbers are the fields of RunPodSandboxRequest, and every value is under 128 bytes.
 */
const TRIAL = `${CRI_CLIENT}
function field(number, ...parts) {
  const value = Buffer.concat(parts.map((part) => Buffer.from(part)));
  return Buffer.concat([Buffer.from([number * 8 + 2, value.length]), value]);
}
const metadata = field(1, field(1, "bootkeel-trial"), field(2, require("crypto").randomUUID()), field(3, "kube-system"));
const linux = field(8, field(1, "/system.slice"), field(2, field(1, [8, 2])));
const request = field(1, metadata, linux);
// The answer holds just the id, as the next request does.
call("RunPodSandbox", Buffer.concat([Buffer.from([0, 0, 0, 0, request.length]), request]), (status, said, id) =>
  status === "0" ? call("RemovePodSandbox", id, () => end()) : end(said));`;

/** Why the runtime cannot start a pod, in its own words. A missing runc or snapshotter shows in no other way. */
export async function trialPodProblem(host: Host, signal: AbortSignal): Promise<string | undefined> {
  const script = withNode(quoteAll(["-e", TRIAL, PATHS.containerdSocket, `${ANSWER_SECONDS}`]));
  const { stdout } = await host.run(script, { signal, timeoutMs: (ANSWER_SECONDS + 10) * 1000 });
  return stdout.trim() || undefined;
}
