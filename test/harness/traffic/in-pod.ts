// Runs in a pod, and writes a line for each request to a folder of its node, which outlives it.
import { appendFileSync, readFileSync } from "node:fs";
import { get as plainGet, type RequestOptions } from "node:http";
import { Agent, get as tlsGet } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";

const ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";
const TIMEOUT_MS = 30_000;
const { KUBERNETES_SERVICE_HOST, WEB_SERVICE_HOST, HOSTNAME } = process.env;
// Like client-go, it reads its CA once and its token again and again.
const agent = new Agent({ keepAlive: true, ca: readFileSync(`${ACCOUNT}/ca.crt`) });
let stopping = false;
process.on("SIGTERM", () => {
  stopping = true;
});

/** Gives what went wrong, if anything did. */
function ask(get: typeof plainGet, options: RequestOptions): Promise<string | undefined> {
  return new Promise((resolve) => {
    get({ ...options, signal: AbortSignal.timeout(TIMEOUT_MS) }, (response) => {
      response.on("error", (error) => resolve(error.message)).resume();
      response.on("end", () => resolve(response.statusCode === 200 ? undefined : `status ${response.statusCode}`));
    }).on("error", (error) => resolve(error.message));
  });
}

function askApi(): Promise<string | undefined> {
  const headers = { authorization: `Bearer ${readFileSync(`${ACCOUNT}/token`, "utf8")}` };
  const path = "/api/v1/namespaces/traffic/configmaps/kube-root-ca.crt";
  return ask(tlsGet, { host: KUBERNETES_SERVICE_HOST, path, headers, agent });
}

async function repeat(client: string, attempt: () => Promise<string | undefined>, retries: boolean): Promise<void> {
  while (!stopping) {
    const first = await attempt();
    const last = first && retries ? await sleep(1000).then(attempt) : first;
    const outcome = last ? "failed" : first ? "retried" : "ok";
    appendFileSync(
      `/log/${HOSTNAME}`,
      `${client} ${outcome} ${new Date().toISOString()} ${first ?? ""}; ${last ?? ""}\n`,
    );
    await sleep(200);
  }
}

await Promise.all([
  repeat("pod", askApi, true),
  repeat("service", () => ask(plainGet, { host: WEB_SERVICE_HOST, path: "/index.html", agent: false }), false),
]);
process.exit();
