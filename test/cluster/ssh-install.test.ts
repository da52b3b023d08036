import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import type { JsonObject } from "../../src/base/json.ts";
import { writeImage } from "../../src/release/assemble/oci.ts";
import { eventually, forSuite, PlainHosts, Project, scratchDirectory } from "../harness/index.ts";
import { expectNothingLeft, filesOn } from "../harness/leftovers.ts";
import { Mirror } from "../harness/mirror.ts";
import { NATIVE } from "../harness/registry.ts";
import { expectTraffic, readyNodes, startWorkload } from "../harness/workload.ts";

const KUBELET_CONFIG = "/var/lib/kubelet/config.yaml";
const CTR = "/opt/bootkeel/bin/ctr -n k8s.io";

let hosts: PlainHosts;
let mirror: Mirror;
let project: Project;
let filesBefore: string[];
forSuite(() => project);

function cluster(settings: JsonObject): JsonObject {
  return { machines: [hosts.machine("c1", "control-plane")], rollout: { patience: "1m" }, ...settings };
}

async function images(): Promise<string> {
  return hosts.sh("c1", `${CTR} images ls -q`);
}

beforeAll(async () => {
  hosts = await PlainHosts.create(["c1"], { jump: true });
  mirror = await Mirror.start({ runnable: true }, hosts.gateway);
  await Promise.all(mirror.ports.map((port) => hosts.expose(port)));
  project = new Project(cluster(mirror.cluster), hosts);
  Object.assign(project.env, { XDG_CACHE_HOME: scratchDirectory("cache"), no_proxy: "*" });
  mirror.prepare(project.directory);
  // sudo itself leaves a marker in a user's home at first use.
  await hosts.sh("c1", "runuser -u admin -- sudo true");
  filesBefore = await filesOn(hosts, "c1");
});
afterAll(() => mirror?.stop());

describe("a plain host behind a jump host, as a sudo user", () => {
  test("gets a working cluster from a mirror of upstream, with images pinned by digest", async () => {
    expect(filesBefore.filter((line) => /bin\/(containerd|runc|kubelet) /.test(line))).toEqual([]);
    await project.apply();
    expect(await readyNodes(project)).toEqual(["c1"]);
    await startWorkload(project, "c1", "c1");
    await expectTraffic(project);
    const used = (
      await project.kubectl("get", "pods", "-n", "kube-system", "-o", "jsonpath={..containers[*].image}")
    ).split(" ");
    expect(used).toContainEqual(expect.stringContaining("registry.k8s.io/kube-apiserver:v1.34.3@sha256:"));
    expect(used.filter((image) => !image.includes("@sha256:"))).toEqual([]);
  });

  test("has the files that it had before, once the cluster is destroyed", async () => {
    await project.must("destroy", "--yes");
    await expectNothingLeft(hosts, "c1", filesBefore);
  });

  test("gets a second cluster from a bundle, with an empty cache and no other route", async () => {
    await project.must("bundle", "--arch", NATIVE);
    mirror.stop();
    project.env.XDG_CACHE_HOME = scratchDirectory("cache");
    project.write(cluster({ kubernetes: { version: "1.34.3", source: "./test.bundle.tar" } }));
    await project.apply("--locked");
    await project.refreshKubeconfig();
    expect(await readyNodes(project)).toEqual(["c1"]);
  });

  test("keeps its system images when disk pressure makes the kubelet collect all that it can", async () => {
    const name = "bootkeel.invalid/unused:1";
    const archive = join(scratchDirectory("image"), "unused.tar");
    const image = { version: "1", reference: name, storeName: name, executable: "/none" };
    await writeImage(archive, image, NATIVE, { files: [{ path: "unused", content: "unused" }] });
    const system = await images();
    // No pod uses this one, so only its pin protects it.
    expect(system).toContain("docker.io/library/busybox@");
    await hosts.sh("c1", `base64 -d | ${CTR} images import -`, readFileSync(archive, "base64"));
    expect(await images()).toContain(name);

    // The disk is the test machine's own, so the threshold moves instead of the disk filling.
    await hosts.sh(
      "c1",
      `sed -i '/fs.available/s/"0%"/"99.9%"/' ${KUBELET_CONFIG}; grep -q 99.9% ${KUBELET_CONFIG}
      echo 'imageMinimumGCAge: 1s' >>${KUBELET_CONFIG}; systemctl restart kubelet`,
    );
    // A round turns to pods once it has deleted every image that it may. In the first, all images are too young.
    const rounds = "journalctl -u kubelet | grep -c 'must evict pod(s) to reclaim'";
    await eventually(async () => expect(Number(await hosts.sh("c1", rounds))).toBeGreaterThan(1));
    expect(await images()).toBe(system);
  });
});
