import { createHash } from "node:crypto";
import { expect } from "vitest";
import type { JsonObject } from "../../src/base/json.ts";
import { eventually } from "./command.ts";
import type { Project } from "./project.ts";

const LARGE_BYTES = 3_000_000;
/** One answer could come by luck from the one good endpoint of several. */
const IN_A_ROW = 20;
const SERVE = `echo serving; echo hello > /tmp/index.html; yes 0123456789abcde | head -c ${LARGE_BYTES} > /tmp/large; exec httpd -f -p 8080 -h /tmp`;

/** Prints the name of the BusyBox that every node holds. */
export const PROBE_IMAGE = "/opt/bootkeel/bin/ctr -n k8s.io images ls -q | grep -e /probe: -e /busybox@";

export async function probeImage(project: Project, machine: string): Promise<string> {
  return (await project.hosts.sh(machine, PROBE_IMAGE)).trim();
}

/** A Deployment that serves `/` and `/large`, and its Service. */
export function webObjects(name: string, image: string, node?: string): JsonObject[] {
  const labels = { app: name };
  const container = {
    name,
    image,
    command: ["sh", "-c", SERVE],
    readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1 },
    volumeMounts: [{ name: "tmp", mountPath: "/tmp" }],
  };
  const spec = {
    containers: [container],
    volumes: [{ name: "tmp", emptyDir: {} }],
    terminationGracePeriodSeconds: 0,
    ...(node && {
      nodeSelector: { "kubernetes.io/hostname": node },
      tolerations: [{ key: "node-role.kubernetes.io/control-plane", effect: "NoSchedule" }],
    }),
  };
  return [
    {
      apiVersion: "apps/v1",
      kind: "Deployment",
      metadata: { name },
      spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
    },
    {
      apiVersion: "v1",
      kind: "Service",
      metadata: { name },
      spec: { selector: labels, ipFamilyPolicy: "PreferDualStack", ports: [{ port: 80, targetPort: 8080 }] },
    },
  ];
}

/** Starts the Deployments `client` and `web` on these nodes. */
export async function startWorkload(project: Project, clientNode: string, webNode: string): Promise<void> {
  const image = await probeImage(project, clientNode);
  await project.kubectlApply(...webObjects("client", image, clientNode), ...webObjects("web", image, webNode));
  await project.kubectl("wait", "--for=condition=Available", "deployment/client", "deployment/web", "--timeout=120s");
}

/** The client gets small answers and a large one from `web`, by default through its Service's name. */
export async function expectTraffic(project: Project, target = "web"): Promise<void> {
  const inClient = (script: string) => project.kubectl("exec", "deployment/client", "--", "sh", "-c", script);
  const small = `for _ in $(seq ${IN_A_ROW}); do timeout 3 wget -qO- 'http://${target}/' || exit; done`;
  await eventually(async () => expect(await inClient(small)).toBe("hello\n".repeat(IN_A_ROW)));
  const digest = createHash("sha256").update("0123456789abcde\n".repeat(LARGE_BYTES / 16));
  expect(await inClient(`timeout 30 wget -qO- 'http://${target}/large' | sha256sum`)).toContain(digest.digest("hex"));
}

export async function expectLogsAndPortForward(project: Project): Promise<void> {
  expect(await project.kubectl("logs", "deployment/web")).toBe("serving\n");
  const forward = await project.startKubectl(["port-forward", "service/web", ":80"]);
  const [, port] = await forward.prints(/Forwarding from 127\.0\.0\.1:(\d+)/);
  expect(await (await fetch(`http://127.0.0.1:${port}/`)).text()).toBe("hello\n");
  await forward.kill();
}

export async function readyNodes(project: Project, ...flags: readonly string[]): Promise<string[]> {
  const lines = (await project.kubectl("get", "nodes", "--no-headers", ...flags)).trim().split("\n");
  return lines.map((line) => line.split(/\s+/)).flatMap(([name = "", status]) => (status === "Ready" ? [name] : []));
}
