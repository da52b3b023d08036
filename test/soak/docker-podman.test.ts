import { symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ownAptSettings } from "../../src/platforms/sandbox/apt.ts";
import { hostContainer } from "../../src/platforms/sandbox/boot.ts";
import { runc } from "../../src/platforms/sandbox/containers.ts";
import { debianProxy, PROXIED_MIRROR } from "../harness/debian-image.ts";
import { dockerClient, ENGINE } from "../harness/docker-engine.ts";
import { PlainHosts, Project, scratchDirectory } from "../harness/index.ts";
import { bundle } from "../harness/scratch.ts";

const STORAGE =
  '[storage]\ndriver = "overlay"\nrunroot = "/run/containers"\ngraphroot = "/var/lib/containerd/podman"\n';
/** The host may not raise its own limits. */
const SETTINGS =
  '[containers]\ndefault_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]\n[engine]\nruntime = "runc"\n';

test("machines boot on Podman, through Docker's client and through Podman's own command as `docker`", async () => {
  const hosts = await PlainHosts.create([ENGINE]);
  onTestFinished(() => hosts.destroy());
  const { mirror = "", options } = await ownAptSettings();
  const port = await debianProxy(mirror);
  await hosts.expose(port);
  const apt = [...options, `Acquire::http::Proxy "http://${hosts.gateway}:${port}";`];
  await hosts.writeFile(ENGINE, "/etc/apt/apt.conf.d/99test", apt.join("\n"));
  await hosts.writeFile(ENGINE, "/etc/apt/sources.list", `deb ${PROXIED_MIRROR} trixie main\n`);
  await hosts.writeFile(ENGINE, "/etc/containers/storage.conf", STORAGE);
  await hosts.writeFile(ENGINE, "/etc/containers/containers.conf", SETTINGS);
  await hosts.sh(
    ENGINE,
    `export DEBIAN_FRONTEND=noninteractive
    apt-get -qq update; apt-get -qq install --yes --no-install-recommends podman runc aardvark-dns
    systemd-run --property Delegate=yes --property KillMode=process podman system service --time 0 tcp://0.0.0.0:2375
    until podman --url tcp://127.0.0.1:2375 version; do sleep 0.2; done`,
  );

  const [client, own] = [scratchDirectory("client"), scratchDirectory("podman")];
  symlinkSync(await dockerClient(), join(client, "docker"));
  const inside = `#!/bin/sh\nexec ${runc(hosts.sandbox)} exec ${hostContainer(ENGINE)} podman "$@"\n`;
  writeFileSync(join(own, "docker"), inside, { mode: 0o755 });
  const driver = bundle("test/harness/platform-driver.ts", join(client, "driver.mjs"));
  const file = {
    platform: { type: "docker", docker: { subnets: ["10.213.7.0/24"] } },
    machines: [{ name: "c1", role: "control-plane" }],
  };
  const look = "systemctl is-system-running; hostname -I; findmnt -no OPTIONS /proc/sys | tail -n 1 | cut -d, -f1";
  for (const [bin, api] of [
    [client, hosts.address(ENGINE)],
    [own, "127.0.0.1"],
  ]) {
    const project = new Project(file, hosts);
    const engine = { DOCKER_HOST: `tcp://${hosts.address(ENGINE)}:2375`, DOCKER_CONFIG: client };
    project.env.PATH = `${bin}:${process.env.PATH}`;
    Object.assign(project.env, engine, { DOCKER_CONTEXT: undefined, DOCKER_TLS_VERIFY: undefined });
    const actions = ["survey", "start", "survey", "start", look, "api", "destroy"];
    const { stdout } = await project.spawn([process.execPath, driver, project.file, "id", ...actions]).result;
    expect
      .soft(
        stdout
          .trim()
          .split("\n")
          .map((line) => JSON.parse(line)),
      )
      .toEqual([
        ...[{ missing: ["c1"], stopped: [] }, "done", { missing: [], stopped: [] }, "done"],
        ...[["running\n10.213.7.11 \nro"], [expect.stringContaining(`${api}:2`)], "done"],
      ]);
    expect.soft(await hosts.sh(ENGINE, "podman ps -aq; podman volume ls -q; podman network ls -q")).toBe("podman\n");
    await hosts.sh(ENGINE, "podman rm -af; podman volume rm -a; podman network prune -f; podman rmi -af");
  }
});
