import { expect, test } from "vitest";
import { quietTask } from "../../src/base/events.ts";
import { loadCluster } from "../../src/config/load.ts";
import { readUserValues } from "../../src/config/values.ts";
import { previewAddons } from "../../src/operations/addons/index.ts";
import { openReleases } from "../../src/release/open.ts";
import { closeSsh, firstBoot, openSsh, untilDone } from "../harness/blank-hosts.ts";
import { eventually, forTest, PlainHosts, Project } from "../harness/index.ts";
import { ARCH } from "../harness/warm.ts";

/** Commands run on the hosts' network, which has no way out. */
async function fetchAddonImages({ file }: Project): Promise<void> {
  const loaded = await loadCluster([file]);
  const releases = await openReleases({ loaded, values: readUserValues(loaded), locked: false });
  const { images } = await previewAddons(
    loaded,
    releases.addons(await releases.resolve(undefined, quietTask), quietTask),
  );
  for (const image of images) await image.archive(ARCH, quietTask);
  await releases.save();
}

test("a controller applies addons by itself and serves their images to a pool, and `apply` then takes over", async () => {
  const hosts = await PlainHosts.create(["c1", "instance"]);
  const cluster = {
    boot: { secrets: "server", address: hosts.gateway },
    machines: [hosts.machine("c1", "control-plane")],
    pools: [{ name: "spot", role: "worker", count: 1, join: { addresses: `${hosts.address("instance")}/32` } }],
    addons: { ingress: true },
  };
  const project = forTest(new Project(cluster, hosts));
  await closeSsh(hosts, ...hosts.names);
  await fetchAddonImages(project);
  const serve = await project.start("serve");
  await serve.prints(/Listening/);
  // The instance's Ignition keeps trying until the controller serves.
  const pointers = [await project.must("token", "create", "c1"), await project.must("token", "create", "spot")];
  await Promise.all(["c1", "instance"].map((name, index) => firstBoot(hosts, name, String(pointers[index]))));
  for (const name of hosts.names) await untilDone(hosts, name);
  expect((await serve.kill("SIGINT")).stderr).toContain("The control plane is up");
  await eventually(async () => {
    const pods = await project.kubectl("get", "pods", "-n", "ingress", "-o", "wide", "--no-headers");
    expect(pods).toMatch(/ 1\/1 +Running .* spot-[\da-f]{10} /);
  });

  await openSsh(hosts, "c1");
  await project.apply();
  expect((await project.bootkeel("plan", "--exit-code")).code).toBe(0);
  expect(await project.kubectl("get", "nodes", "--no-headers")).toMatch(/^c1 +Ready .*\nspot-\w{10} +Ready +worker /);
});
