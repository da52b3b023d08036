import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { installHelm, serveFolder, writeFiles } from "../harness/addons.ts";
import { failuresOf } from "../harness/failures.ts";
import { Project, scratchDirectory } from "../harness/index.ts";
import { Mirror } from "../harness/mirror.ts";

const pod = (name: string, image: string): string =>
  JSON.stringify({ apiVersion: "v1", kind: "Pod", metadata: { name }, spec: { containers: [{ name, image }] } });

test("a bundle holds addons' manifests, charts and images, and serves them with no network", async () => {
  const site = scratchDirectory("site");
  const [mirror, server, helm] = await Promise.all([
    Mirror.start({ runnable: false, keepalived: false }),
    serveFolder(site),
    installHelm(scratchDirectory("helm")),
  ]);
  const stop = (): void => {
    mirror.stop();
    server.stop();
  };
  onTestFinished(stop);
  const machines = [{ name: "c1", role: "control-plane", address: "192.0.2.11" }];
  const chart = { repo: server.url, name: "shop", version: "1.0.0" };
  const addons = { custom: { shop: { chart, manifests: `${server.url}/pod.yaml` } } };
  const file = { ...mirror.cluster, platform: { type: "ssh" }, machines, addons };
  const project = new Project({ ...file, addons: {} });
  project.env.XDG_CACHE_HOME = scratchDirectory("cache");
  mirror.prepare(project.directory);
  await project.must("lock");
  const [, digest = ""] =
    /library\/busybox:.*(sha256:\w+)/.exec(readFileSync(join(project.directory, "test.lock"), "utf8")) ?? [];
  for (const tag of ["from-chart", "from-url"]) mirror.registry.tag("library/busybox", tag, digest);
  writeFiles(site, {
    "shop/Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}",
    "shop/templates/pod.yaml": pod("charted", "busybox:from-chart"),
    "pod.yaml": pod("fetched", "docker.io/library/busybox:from-url"),
  });
  await helm("package", join(site, "shop"), "--destination", site);
  await helm("repo", "index", site);

  project.write(file);
  const { parts, files } = JSON.parse(await project.must("bundle", "--json"));
  expect(parts.map(({ identity }: { identity: string }) => identity)).toEqual(
    expect.arrayContaining(["from-chart", "from-url"].map((tag) => `docker.io/library/busybox:${tag}@${digest}`)),
  );
  expect(files).toHaveLength(2);

  stop();
  rmSync(join(project.directory, "test.lock"));
  project.env.XDG_CACHE_HOME = scratchDirectory("cache");
  const closed = { ...file, kubernetes: { ...mirror.kubernetes, source: "./test.bundle.tar" } };
  project.write(closed);
  await project.must("lock");
  await project.must("render", "--out", "out");
  const rendered = (await project.spawn(["sh", "-c", "cat out/manifests/*-addon-shop.yaml"]).succeeds()).match(
    /image.*/g,
  );
  expect(rendered).toEqual([
    "image: docker.io/library/busybox:from-url",
    "imagePullPolicy: IfNotPresent",
    "image: busybox:from-chart",
    "imagePullPolicy: IfNotPresent",
  ]);

  project.write({ ...closed, addons: { custom: { shop: { chart, images: "busybox:unbundled" } } } });
  expect(await failuresOf(project, "lock")).toMatchObject([{ code: "bundle.incomplete" }]);
});
