import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import type { JsonObject } from "../../src/base/json.ts";
import { failuresOf } from "../harness/failures.ts";
import { eventually, forSuite, PlainHosts, Project } from "../harness/index.ts";
import { type OidcProvider, startOidcProvider } from "../harness/oidc.ts";

// Faults that preflight finds are in preflight.test.ts. These need a cluster, and share one on an awkward machine.

const PASSWORD = "correct-horse-battery";
const WHERE = "c1 (172.31.0.11)";

const proxied: string[] = [];
const proxy = createServer().on("connect", (request, socket) => {
  proxied.push(String(request.url));
  socket.on("error", () => {}).end("HTTP/1.1 403 Forbidden\r\n\r\n");
});

let hosts: PlainHosts;
let project: Project;
let file: JsonObject;
let provider: OidcProvider;
let debrisBefore: string;
forSuite(() => project);
afterAll(() => {
  proxy.close();
  provider?.close();
});

const sh = async (script: string): Promise<string> => (await hosts.sh("c1", script)).trim();

function debris(): Promise<string> {
  const everything = "ps -e -o comm; ip -o link; ip route; nft list ruleset; cat /proc/mounts; ls /etc /var/lib /run";
  return sh(`(${everything}) | grep -iE 'kube|bootkeel|containerd|cni|haproxy|etcd|app.conf' | sort`);
}

beforeAll(async () => {
  hosts = await PlainHosts.create(["c1"]);
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  const { port } = proxy.address() as AddressInfo;
  provider = await startOidcProvider(hosts.gateway);
  await Promise.all([hosts.expose(port), hosts.expose(provider.port)]);
  await sh(`ip link set eth0 mtu 1450
    ip link add nat up type bridge; ip address add 10.0.2.15/24 dev nat; ip route replace default via 10.0.2.2
    mkdir -p /run/systemd/resolve; echo nameserver ${hosts.gateway} >/run/systemd/resolve/resolv.conf
    echo nameserver 127.0.0.53 >/etc/resolv.conf
    mkdir -p /etc/cni/net.d /etc/containerd/conf.d /srv/etcd /run/disk
    echo {} >/etc/cni/net.d/99-other.json; echo 'version = 2' >/etc/containerd/conf.d/gpu.toml
    mount -t tmpfs -o size=2g tmpfs /run/disk; mount --bind /run/disk /srv/etcd`);
  debrisBefore = await debris();
  file = {
    controlPlane: { publicCertificate: { names: ["api.example.test"], cert: provider.cert, key: { file: "api.key" } } },
    security: {
      oidc: { issuerURL: provider.url, clientID: "test", ca: provider.ca, groupsClaim: "groups", groupsPrefix: "" },
      auditPolicy: { rules: [{ level: "Metadata", users: ["oidc:ada"] }] },
    },
    machines: [{ ...hosts.machine("c1", "control-plane"), files: [{ path: "/etc/app.conf", content: PASSWORD }] }],
    etcd: { dataDir: "/srv/etcd" },
    proxy: { https: { file: "proxy-url" } },
    rollout: { patience: "45s" },
  };
  project = new Project(file, hosts);
  writeFileSync(join(project.directory, "proxy-url"), `http://me:${PASSWORD}@${hosts.gateway}:${port}\n`);
  writeFileSync(join(project.directory, "api.key"), provider.key);
  await project.apply();
});

async function failureWith(change: JsonObject): Promise<unknown> {
  project.write({ ...file, ...change });
  try {
    return await failuresOf(project, "apply", "--yes");
  } finally {
    project.write(file);
  }
}

test("the declared address wins over the default route's, and pods get the link's MTU and a real resolver", async () => {
  const addresses = await project.kubectl("get", "nodes", "-o=jsonpath={..addresses[?(@.type=='InternalIP')].address}");
  expect(addresses).toBe(hosts.address("c1"));
  expect(await sh("cat /sys/class/net/bootkeel0/mtu")).toBe("1400");
  expect(await sh("cat /proc/$(pidof coredns)/root/etc/resolv.conf")).toBe(`nameserver ${hosts.gateway}`);
});

test("system images are pinned against the kubelet's collection", async () => {
  const listed = await sh("/opt/bootkeel/containerd/*/bin/ctr -n k8s.io images list | grep -v -e ^REF -e ^sha256:");
  const images = listed.split("\n");
  expect(images.length).toBeGreaterThanOrEqual(9);
  expect(images.filter((line) => !line.includes("io.cri-containerd.pinned=pinned"))).toEqual([]);
});

test("none of the cluster's own traffic goes to the proxy, and an image pull does", async () => {
  expect(proxied).toEqual([]);
  await project.kubectl("run", "pull", "--image=registry.example.test/app:1");
  await eventually(() => expect(proxied).toContain("registry.example.test:443"));
  await project.kubectl("delete", "pod", "pull", "--wait=false");
});

test("an OIDC user logs in under the public name and is audited, but cannot claim a built-in group", async () => {
  await hosts.writeFile("c1", "/run/public-ca.pem", provider.ca);
  const review = JSON.stringify({ apiVersion: "authentication.k8s.io/v1", kind: "SelfSubjectReview" });
  const whoIs = async (groups: readonly string[]): Promise<unknown> =>
    JSON.parse(
      await sh(`curl -sS --cacert /run/public-ca.pem --resolve api.example.test:6443:127.0.0.1 --json '${review}' \
        --oauth2-bearer ${provider.token({ aud: "test", sub: "ada", groups })} \
        https://api.example.test:6443/apis/authentication.k8s.io/v1/selfsubjectreviews`),
    );
  const userInfo = { username: "oidc:ada", groups: ["staff", "system:authenticated"] };
  await eventually(async () => expect(await whoIs(["staff"])).toMatchObject({ status: { userInfo } }), 20);
  expect(await whoIs(["system:masters"])).toMatchObject({ code: 401 });
  expect(await sh(`grep -o '"username":"[^"]*"' /var/log/kubernetes/audit/audit.log | sort -u`)).toBe(
    '"username":"oidc:ada"',
  );
});

test("a bad component flag is traced to its line, and gathered diagnostics hold no secret", async () => {
  expect(await failureWith({ components: { scheduler: { flags: { "no-such-flag": "1" } } } })).toMatchObject([
    {
      code: "component.crashed",
      where: WHERE,
      cause: expect.stringMatching(/kube-scheduler[\s\S]*unknown flag: --no-such-flag/),
      fix: expect.stringMatching(/cluster\.yaml:\d+/),
    },
  ]);
  const { archive, missing } = JSON.parse(await project.must("gather", "--json"));
  const read = (mode: string): string => execFileSync("tar", [mode, archive], { encoding: "utf8", maxBuffer: 2 ** 28 });
  expect(missing).toEqual({});
  for (const name of ["api/events.json", "c1/journal/kubelet.service.log", "manifests/etcd.yaml", "/etcd/0.log"]) {
    expect(read("-tzf")).toContain(name);
  }
  const encryptionKey = await sh("grep -oE '[A-Za-z0-9+/]{43}=' /etc/kubernetes/apiserver/encryption.yaml");
  const text = read("-xzOf");
  expect([PASSWORD, "PRIVATE KEY", encryptionKey].filter((secret) => text.includes(secret))).toEqual([]);
});

test("a missing image is named", async () => {
  const patches = [{ spec: { containers: [{ name: "kube-scheduler", image: "registry.example.test/scheduler:1" }] } }];
  expect(await failureWith({ components: { scheduler: { patches } } })).toMatchObject([
    {
      code: "component.missing-image",
      where: WHERE,
      cause: expect.stringContaining("registry.example.test/scheduler:1"),
    },
  ]);
});

test("a bad kubelet setting is reported in the kubelet's own words", async () => {
  expect(await failureWith({ machineDefaults: { kubelet: { config: { maxPods: -1 } } } })).toMatchObject([
    { code: "component.crashed", where: WHERE, cause: expect.stringMatching(/kubelet[\s\S]*maxPods/) },
  ]);
  await project.apply();
});

test("once etcd.mount is set, etcd does not start on the bare folder, and comes back with its disk", async () => {
  project.write({ ...file, etcd: { dataDir: "/srv/etcd", mount: "/srv/etcd" } });
  await project.apply();
  await sh("umount /srv/etcd; kill -KILL $(pidof etcd)");
  const failures = await failuresOf(project, "apply", "--yes");
  expect(await sh("ls -A /srv/etcd; pidof etcd || true")).toBe("");
  await sh("mount --bind /run/disk /srv/etcd");
  expect(failures).toMatchObject([
    {
      code: "etcd.no-data",
      cause: expect.stringContaining("c1: no data"),
      fix: expect.stringContaining("Mount etcd's disk"),
    },
  ]);
  await eventually(() => project.kubectl("get", "namespace", "kube-system", "--request-timeout=2s"));
});

test("destroy stops at a mount, and then removes only what Bootkeel made", async () => {
  await sh(`mkdir -p /run/volume '/var/lib/kubelet/my data' /var/lib/kubelet/pods/x/busy; echo precious >/run/volume/marker
    mount --bind /run/volume '/var/lib/kubelet/my data'; mount --bind /run/volume /var/lib/kubelet/pods/x/busy
    systemd-run -q --unit=user --service-type=exec --working-directory=/var/lib/kubelet/pods/x/busy sleep infinity`);
  expect(await failuresOf(project, "destroy", "--yes")).toMatchObject([
    { code: "reset.still-mounted", where: WHERE, cause: expect.stringMatching(/pods\/x\/busy\n.*my data$/) },
  ]);
  expect(await sh("cat /run/volume/marker")).toBe("precious");

  await sh("systemctl stop user; umount '/var/lib/kubelet/my data'");
  await project.must("destroy", "--yes");
  expect(await sh("cat /run/volume/marker; mountpoint /srv/etcd; ls -A /srv/etcd")).toBe(
    "precious\n/srv/etcd is a mountpoint",
  );
  expect(await sh("find /etc/cni /etc/containerd /opt -type f")).toBe(
    "/etc/cni/net.d/99-other.json\n/etc/containerd/conf.d/gpu.toml",
  );
  expect(await debris()).toBe(debrisBefore);
});
