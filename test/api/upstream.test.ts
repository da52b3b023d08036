import { execFileSync } from "node:child_process";
import { readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import type { BootkeelError } from "../../src/base/errors.ts";
import { type ProgressEvent, quietTask, type Task } from "../../src/base/events.ts";
import type { JsonObject } from "../../src/base/json.ts";
import { mergeJson } from "../../src/base/merge.ts";
import { loadCluster } from "../../src/config/load.ts";
import { readUserValues } from "../../src/config/values.ts";
import { openReleases, type Releases } from "../../src/release/open.ts";
import { type ArtifactSource, type Blob, PROGRAM_NAMES } from "../../src/release/release.ts";
import { Project, scratchDirectory } from "../harness/index.ts";
import { LoopbackProxy } from "../harness/loopback.ts";
import { type Fault, Mirror } from "../harness/mirror.ts";
import { NATIVE, REGISTRY_PASSWORD, Registry } from "../harness/registry.ts";

const MACHINES = {
  platform: { type: "ssh" },
  machines: [{ name: "c1", role: "control-plane", address: "192.0.2.11" }],
};
const KUBELET = "/dl.k8s.io/release/v1.34.3/bin/linux/arm64/kubelet";

let mirror: Mirror;
let proxy: LoopbackProxy;
let events: ProgressEvent[];
const task: Task = { ...quietTask, emit: (event) => events.push(event) };

beforeAll(async () => {
  [mirror, proxy] = await Promise.all([Mirror.start({ runnable: false, keepalived: true }), LoopbackProxy.start()]);
});
afterAll(() => {
  mirror?.stop();
  proxy?.stop();
});
beforeEach(() => {
  vi.unstubAllEnvs();
  mirror.fault = undefined;
  mirror.requests.length = 0;
  proxy.seen.length = 0;
  events = [];
});

/** A project on a computer with an empty cache, and with no way out but the proxy. */
function newProject(changes: JsonObject = {}, from = mirror): Project {
  const environment = { ...proxy.environment, XDG_CACHE_HOME: scratchDirectory("cache") };
  for (const [name, value] of Object.entries(environment)) vi.stubEnv(name, value);
  const project = new Project(mergeJson({ ...MACHINES, ...from.cluster }, changes));
  from.prepare(project.directory);
  return project;
}

async function open(project: Project, locked = false): Promise<Releases> {
  const loaded = await loadCluster([project.file]);
  return openReleases({ loaded, values: readUserValues(loaded), locked });
}

async function artifactsOf(project: Project): Promise<ArtifactSource> {
  const releases = await open(project);
  const release = await releases.resolve(undefined, task);
  await releases.save();
  return releases.artifacts(release);
}

function failureOf(work: Promise<unknown>): Promise<BootkeelError> {
  return work.then(
    () => expect.fail("it did not fail"),
    (error) => error,
  );
}

function tar(blob: Blob, flag: "-t" | "-xO", ...members: string[]): string {
  return execFileSync("tar", [flag, "-f", blob.path, ...members], { encoding: "utf8" });
}

function replaceForTest(file: string, content: string | undefined): void {
  const original = readFileSync(file);
  onTestFinished(() => writeFileSync(file, original));
  if (content === undefined) rmSync(file);
  else writeFileSync(file, content);
}

/** Sends the kubelet's first 5,000 bytes when it is asked for whole, and then `after`. */
function firstPartThen(after: "break" | "stall"): Fault {
  return (request, response, file) => {
    if (request.url !== KUBELET) return false;
    if (request.headers.range) return after === "stall";
    const content = readFileSync(file);
    response.writeHead(200, { "content-length": content.length }).write(content.subarray(0, 5000));
    if (after === "break") {
      const arrived = (): void => expect(events).toContainEqual(expect.objectContaining({ done: 5000 }));
      void vi.waitFor(arrived, 20_000).finally(() => response.destroy());
    }
    return true;
  };
}

describe("downloads", () => {
  test("each program holds its executables and nothing else, for the architecture asked", async () => {
    const artifacts = await artifactsOf(newProject());
    const listings: Record<string, string> = {};
    for (const name of PROGRAM_NAMES) {
      listings[name] = tar(await artifacts.program(name, "arm64", task), "-t")
        .replaceAll("bin/", "")
        .trim()
        .replaceAll("\n", " ");
    }
    expect(listings).toEqual({
      kubelet: "kubelet",
      kubectl: "kubectl",
      containerd: "containerd containerd-shim-runc-v2 ctr runc",
      cni: "bridge host-local loopback portmap",
      "etcd-tools": "etcdctl etcdutl",
      node: "node",
    });
    expect(tar(await artifacts.program("containerd", "arm64", task), "-xO", "bin/runc")).toMatch(/^runc arm64\n/);
    expect(tar(await artifacts.program("node", "amd64", task), "-xO", "bin/node")).toBe("node amd64\n");
    expect(proxy.seen).toEqual([]);
  });

  test("a minor version is pinned to its newest patch, and then needs no network and passes --locked", async () => {
    const project = newProject({ kubernetes: { version: "1.34" } });
    expect(await failureOf((await open(project, true)).resolve(undefined, task))).toMatchObject({
      code: "release.lock-outdated",
    });
    expect(mirror.requests).toEqual([]);
    const first = await (await artifactsOf(project)).program("kubelet", "arm64", task);

    mirror.requests.length = 0;
    const again = await open(project, true);
    const release = await again.resolve(undefined, task);
    expect(release).toEqual(again.describe());
    expect(release.kubernetes).toBe("1.34.3");
    expect(release.images.coredns.reference).toMatch(/^registry\.k8s\.io\/coredns\/coredns:v1\.8\.4@sha256:\w{64}$/);
    expect(await again.artifacts(release).program("kubelet", "arm64", task)).toEqual(first);
    expect(mirror.requests).toEqual([]);
  });

  test("a broken connection resumes where it stopped, with progress", async () => {
    const artifacts = await artifactsOf(newProject());
    mirror.fault = firstPartThen("break");
    expect(tar(await artifacts.program("kubelet", "arm64", task), "-xO")).toBe("kubelet arm64\n".repeat(1000));
    expect(mirror.requests.slice(-2)).toEqual([KUBELET, `${KUBELET} bytes=5000-`]);
    expect(events).toContainEqual(expect.objectContaining({ type: "progress", done: 14_000, total: 14_000 }));
  });

  test("a stall says so, and the next run goes on from there", async () => {
    const project = newProject();
    await artifactsOf(project);
    project.write({ ...MACHINES, ...mirror.cluster, rollout: { patience: "1s" } });
    const artifacts = await artifactsOf(project);
    mirror.fault = firstPartThen("stall");
    const error = await failureOf(artifacts.program("kubelet", "arm64", task));
    expect(error).toMatchObject({ code: "release.stalled", where: expect.stringContaining(KUBELET) });

    mirror.fault = undefined;
    project.write({ ...MACHINES, ...mirror.cluster });
    await (await artifactsOf(project)).program("kubelet", "arm64", task);
    expect(mirror.requests.at(-1)).toBe(`${KUBELET} bytes=5000-`);
  });

  test("a file that changes after it was pinned is refused, whatever its checksum file now says", async () => {
    const artifacts = await artifactsOf(newProject());
    replaceForTest(join(mirror.root, KUBELET), "other");
    replaceForTest(
      join(mirror.root, `${KUBELET}.sha256`),
      execFileSync("sha256sum", { input: "other" }).toString().slice(0, 64),
    );
    const error = await failureOf(artifacts.program("kubelet", "arm64", task));
    expect(error).toMatchObject({ code: "release.corrupt-download", where: expect.stringContaining(KUBELET) });
    expect(error.evidence).toEqual([
      expect.stringMatching(/^expected sha256:/),
      expect.stringMatching(/^received sha256:/),
    ]);
  });

  test("a pin that has vanished names the command that updates it", async () => {
    const project = newProject();
    const artifacts = await artifactsOf(project);
    replaceForTest(join(mirror.root, KUBELET), undefined);
    const error = await failureOf(artifacts.program("kubelet", "arm64", task));
    expect(error).toMatchObject({
      code: "release.pin-vanished",
      fix: expect.stringContaining("bootkeel lock --update"),
    });
  });

  test("a mirror of one architecture serves that one, and names the file that the other lacks", async () => {
    replaceForTest(join(mirror.root, `${KUBELET}.sha256`), undefined);
    const artifacts = await artifactsOf(newProject());
    await artifacts.program("kubelet", "amd64", task);
    const error = await failureOf(artifacts.program("kubelet", "arm64", task));
    expect(error).toMatchObject({ code: "release.not-found", where: expect.stringContaining(KUBELET) });
  });

  test("a log-in page in place of checksums is not taken for them", async () => {
    mirror.fault = (_request, response) => Boolean(response.end("<html>Please log in</html>"));
    expect(await failureOf(artifactsOf(newProject()))).toMatchObject({ code: "release.bad-answer" });
  });

  test("keepalived is assembled from Debian's packages, and runs", async () => {
    const blob = await (await artifactsOf(newProject({ controlPlane: { vip: "192.0.2.10" } }))).image(
      "keepalived",
      NATIVE,
      task,
    );
    const script = `tar -xf "$0"; mkdir root; tar -xf "$(ls -S blobs/sha256/* | head -1)" -C root
      chroot root /bin/sh -c 'keepalived --version' 2>&1`;
    const output = execFileSync("sh", ["-ec", script, blob.path], { cwd: scratchDirectory("image"), encoding: "utf8" });
    expect(output).toMatch(/^Keepalived v2\./);
  });
});

describe("registries", () => {
  test("an image archive keeps the index that its digest names, and one architecture's layers", async () => {
    const project = newProject();
    const blob = await (await artifactsOf(project)).image("haproxy", "arm64", task);
    const { storeName } = (await open(project)).describe().images.haproxy;
    const [root] = JSON.parse(tar(blob, "-xO", "index.json")).manifests;
    expect(storeName).toBe(`docker.io/library/haproxy@${root.digest}`);
    expect(root.annotations).toEqual({ "io.containerd.image.name": storeName });
    expect(JSON.parse(tar(blob, "-xO", `blobs/${root.digest.replace(":", "/")}`)).manifests).toHaveLength(2);
    expect(tar(blob, "-xO").match(/haproxy a\w+/g)).toEqual(["haproxy arm64"]);
  });

  test("a missing or wrong password is refused, and never shown", async () => {
    expect(await failureOf(artifactsOf(newProject({ pullSecret: null })))).toMatchObject({ code: "release.denied" });
    const project = newProject();
    writeFileSync(join(project.directory, "pull-secret.json"), mirror.registry.pullSecret("hunter2"));
    const { code, stderr } = await project.bootkeel("lock");
    expect(code).toBe(1);
    expect(stderr).toContain(`\`pullSecret\` needs an entry for ${mirror.registry.address}`);
    expect(stderr).not.toMatch(new RegExp(`hunter2|${btoa("operator:hunter2")}|${REGISTRY_PASSWORD}`));
  });

  test("a private CA must be given, for the registry or for all", async () => {
    expect(await failureOf(artifactsOf(newProject({ registries: null })))).toMatchObject({ code: "release.untrusted" });
    await artifactsOf(newProject({ registries: null, machineDefaults: { trustedCAs: [mirror.registry.ca] } }));
  });

  test("a missing image is named", async () => {
    const project = newProject();
    const lock = join(project.directory, "test.lock");
    writeFileSync(lock, readFileSync(lock, "utf8").replace("1.8.4", "1.8.5"));
    expect(await failureOf(artifactsOf(project))).toMatchObject({
      code: "release.image-missing",
      message: "the registry has no image registry.k8s.io/coredns/coredns:v1.8.5",
    });
  });

  test("a corrupt layer is refused", async () => {
    const project = newProject();
    const artifacts = await artifactsOf(project);
    const read = (digest: string) => JSON.parse(readFileSync(mirror.registry.blobFile(digest), "utf8"));
    const index = read((await open(project)).describe().images.pause.storeName.split("@")[1] ?? "");
    replaceForTest(mirror.registry.blobFile(read(index.manifests[0].digest).layers[0].digest), "rot");
    expect(await failureOf(artifacts.image("pause", "amd64", task))).toMatchObject({
      code: "release.corrupt-download",
    });
  });

  test("a registry's mirrors are tried in order, before the registry itself", async () => {
    const lacking = `${mirror.registry.url}/v2/empty`;
    const project = newProject({
      kubernetes: { mirrors: { "https://registry.k8s.io": "https://refused.invalid" } },
      registries: { "registry.k8s.io": { mirrors: [lacking, mirror.registry.url], ca: mirror.registry.ca } },
    });
    await (await artifactsOf(project)).image("etcd", "amd64", task);
    expect(proxy.seen).toEqual([]);
  });
});

describe("proxies", () => {
  let far: Mirror;
  beforeAll(async () => {
    vi.unstubAllEnvs();
    far = await Mirror.start({ runnable: false }, "mirror.test");
  });
  afterAll(() => far?.stop());

  test("downloads, tokens and images go through the environment's proxy", async () => {
    const artifacts = await artifactsOf(newProject({}, far));
    await Promise.all([artifacts.program("cni", "amd64", task), artifacts.image("pause", "amd64", task)]);
    expect(new Set(proxy.seen)).toEqual(new Set(far.ports.map((port) => `mirror.test:${port}`)));
  });

  test("the file's proxy wins, and its refusal is explained without the password", async () => {
    const project = newProject({ proxy: { http: { env: "PROXY" }, https: { env: "PROXY" } } }, far);
    project.env.PROXY = proxy.url("hunter2");
    const { stderr } = await project.bootkeel("lock");
    expect(stderr).toContain("the proxy refused to reach mirror.test");
    expect(stderr).not.toContain("hunter2");
  });
});

describe("auto", () => {
  test("takes upstream where it answers, and says so", async () => {
    const project = newProject({ kubernetes: { source: "auto" } });
    expect((await project.bootkeel("lock")).stderr).toContain("Source: upstream");
    expect(readFileSync(join(project.directory, "test.lock"), "utf8")).toContain("auto: upstream");
  });

  test("takes packages where it does not, and keeps to that when upstream is back and the lock is updated", async () => {
    const project = new Project(mergeJson({ ...MACHINES, ...mirror.cluster }, { kubernetes: { source: "auto" } }));
    mirror.prepare(project.directory);
    mirror.fault = (_request, response) => Boolean(response.writeHead(403).end());
    expect((await project.bootkeel("lock")).stderr).toMatch(/Source: packages.*refused access/);

    mirror.fault = undefined;
    mirror.requests.length = 0;
    const lock = join(project.directory, "test.lock");
    const pinned = readFileSync(lock, "utf8");
    writeFileSync(
      lock,
      pinned.replace(/catatonit_[\d.]+(\S+ sha256:)\w{8}/, (_, rest) => `catatonit_0.0.1${rest}00000000`),
    );
    const releases = await open(project);
    const gone = releases.artifacts(await releases.resolve(undefined, task)).image("pause", NATIVE, task);
    expect(await failureOf(gone)).toMatchObject({ code: "release.pin-vanished" });
    expect(await project.must("lock", "--update")).toMatch(
      /catatonit: catatonit_0\.0\.1\S+ -> catatonit_.*from packages/s,
    );
    expect(mirror.requests).toEqual([]);
  });
});

describe("bundles", () => {
  async function bundled(...args: string[]): Promise<{ project: Project; path: string }> {
    const project = newProject();
    await project.must("bundle", ...args);
    return { project, path: join(project.directory, "test.bundle.tar") };
  }

  /** Behind the gap: no cache, no lock file, and none of the mirror's credentials. */
  function projectFrom(path: string, changes: JsonObject = {}): Project {
    const project = newProject(mergeJson({ kubernetes: { source: path, version: "1.34" } }, changes));
    for (const file of ["test.lock", "pull-secret.json"]) rmSync(join(project.directory, file));
    mirror.requests.length = 0;
    return project;
  }

  test("a bundle lists its parts, and gives the same release and bytes with no network", async () => {
    const { project, path } = await bundled("--arch", "amd64", "--arch", "arm64");
    const listed = JSON.parse(await project.must("bundle", "--list", "--json"));
    expect(listed).toMatchObject({ origin: "upstream", kubernetes: ["1.34.3"], parts: { length: 30 } });
    expect(await project.must("bundle", "--list", path)).toMatch(/image +arm64 .* registry\.k8s\.io\/pause:/);
    const online = await artifactsOf(project);
    const original = await Promise.all([online.image("etcd", "arm64", task), online.program("cni", "amd64", task)]);

    const offline = projectFrom(path);
    expect((await open(offline)).describe()).toEqual((await open(project)).describe());
    const artifacts = await artifactsOf(offline);
    const copies = await Promise.all([artifacts.image("etcd", "arm64", task), artifacts.program("cni", "amd64", task)]);
    expect(copies.map(({ sha256 }) => sha256)).toEqual(original.map(({ sha256 }) => sha256));
    expect([...mirror.requests, ...proxy.seen]).toEqual([]);

    rmSync(path);
    expect((await open(offline)).describe()).toEqual((await open(project)).describe());
    expect(await failureOf(artifactsOf(offline))).toMatchObject({ code: "bundle.unreadable" });
  });

  test("the lock file that a bundle was made with passes --locked behind the gap, and catches an altered index", async () => {
    for (const command of ["lock", "bundle"]) expect((await newProject().bootkeel(command, "--locked")).code).toBe(2);
    const { project, path } = await bundled();
    project.write({ ...MACHINES, kubernetes: { source: path, version: "1.34.3" } });
    expect(await project.must("lock", "--locked")).toContain("from upstream: nothing changed");

    const altered = readFileSync(path, "latin1").replace(/("sha256": ")\w{64}(.*?\1)(\w{64})/s, "$1$3$2$3");
    writeFileSync(path, altered, "latin1");
    expect(await failureOf(artifactsOf(project))).toMatchObject({ code: "release.pin-mismatch" });
  });

  test("what a bundle lacks, and damage to it, each have their own error", async () => {
    const { path } = await bundled();
    const messageFor = async (work: Promise<unknown>): Promise<string> => (await failureOf(work)).message;
    expect(await messageFor((await artifactsOf(projectFrom(path))).program("cni", "arm64", task))).toMatch(
      /no cni for arm64/,
    );
    expect(await messageFor(artifactsOf(projectFrom(path, { controlPlane: { vip: "192.0.2.10" } })))).toMatch(
      /no keepalived/,
    );
    expect(await messageFor(artifactsOf(projectFrom(path, { kubernetes: { version: "1.33" } })))).toMatch(
      /1.34.3, not 1.33/,
    );

    const whole = readFileSync(path, "latin1");
    writeFileSync(path, whole.replace("kubelet amd64\n", "kubelet AMD64\n"), "latin1");
    const artifacts = await artifactsOf(projectFrom(path));
    expect(await messageFor(artifacts.program("kubelet", "amd64", task))).toMatch(/damaged: kubelet does not match/);
    truncateSync(path, Math.floor(whole.length / 2));
    expect(await messageFor(artifactsOf(projectFrom(path)))).toMatch(/damaged: it ends before/);
    writeFileSync(path, whole.replace('"bundleVersion": 1', '"bundleVersion": 3'), "latin1");
    expect(await messageFor(artifactsOf(projectFrom(path)))).toMatch(/a newer Bootkeel/);
    writeFileSync(path, "text");
    expect(await messageFor(artifactsOf(projectFrom(path)))).toMatch(/not a Bootkeel bundle/);
  });

  test.each([
    { architectures: "amd64 and arm64", keptDigest: true },
    { architectures: "arm64", keptDigest: false },
  ])("a registry that was pushed $architectures serves as a mirror", async ({ architectures, keptDigest }) => {
    const target = await Registry.start();
    onTestFinished(() => target.stop());
    const { project } = await bundled(...architectures.split(" and ").flatMap((arch) => ["--arch", arch]));
    const registries = { [target.address]: { ca: target.ca } };
    project.write({ ...MACHINES, ...mirror.cluster, registries });
    writeFileSync(join(project.directory, "pull-secret.json"), target.pullSecret());
    const pushed = JSON.parse(await project.must("bundle", "--push", `${target.address}/k8s`, "--json"));
    expect(pushed).toHaveLength(9);
    const coredns = pushed.find(
      ({ pushedAs }: JsonObject) => pushedAs === `${target.address}/k8s/coredns/coredns:v1.8.4`,
    );
    expect(coredns).toMatchObject({ keptDigest });

    const url = `${target.url}/v2/k8s`;
    const mirrors = { "https://registry.k8s.io": url, "https://registry-1.docker.io": url };
    const second = newProject({ registries, kubernetes: { mirrors } });
    writeFileSync(join(second.directory, "pull-secret.json"), target.pullSecret());
    expect(tar(await (await artifactsOf(second)).image("coredns", "arm64", task), "-xO")).toContain("coredns arm64");
    expect((await open(second)).describe().images.coredns.reference).toContain(coredns.digest);
  });
});
