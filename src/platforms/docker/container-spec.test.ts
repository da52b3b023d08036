import { expect, test } from "vitest";
import { clusterOf } from "../../../test/harness/cluster-file.ts";
import { DEFAULT_ENGINE } from "../../host/docker/engine.ts";
import { createArguments } from "./container-spec.ts";
import { locate } from "./engine.ts";
import { nameOf } from "./resources.ts";

function valuesOf(flag: string, docker: string, { local = true, more = "" } = {}): string[] {
  const cluster = clusterOf(
    `platform: {type: docker, docker: {${docker}}}\nmachines: [{name: c1, role: control-plane}]\n${more}`,
  );
  if (cluster.platform.type !== "docker") throw new Error("not on docker");
  const resources = { engine: DEFAULT_ENGINE, clusterName: "prod", clusterId: "id" };
  const machine = { name: "c1", role: "control-plane", address: "10.213.1.11", addresses: [], settings: {} } as const;
  const blueprint = { resources, cluster, settings: cluster.platform.docker, machine, local };
  const args = createArguments(blueprint, "node", 20001);
  return args.filter((_, index) => args[index - 1] === flag);
}

test("a local engine publishes on loopback only, unless a port names an address", () => {
  const ports = "ports: [{machine: c1, port: 80}, {machine: c1, port: 53, protocol: udp, address: '::'}]";
  expect(valuesOf("--publish", ports)).toEqual(["127.0.0.1:80:80/tcp", "[::]:53:53/udp", "127.0.0.1:20001:6443/tcp"]);
  expect(valuesOf("--publish", ports, { local: false })).toEqual(["80:80/tcp", "[::]:53:53/udp", "20001:6443/tcp"]);
});

test("etcd's data is in a volume or on the user's mount, wherever its folder is", () => {
  const more = "etcd: {dataDir: /data/etcd}";
  expect(valuesOf("--mount", "", { more }).at(-1)).toBe("type=volume,source=bootkeel-prod.c1.etcd,target=/data/etcd");
  expect(valuesOf("--mount", "mounts: [{source: /fast, target: /data}]", { more }).join()).not.toContain("c1.etcd");
});

test("the volumes of a machine with a dot in its name do not pass for another machine's", () => {
  const resources = { engine: DEFAULT_ENGINE, clusterName: "prod", clusterId: "id" };
  expect(nameOf(resources, "w1.rack2", "var").startsWith(`${nameOf(resources, "w1")}.`)).toBe(false);
});

test.each([
  ["unix:///var/run/docker.sock", undefined],
  ["npipe:////./pipe/docker_engine", undefined],
  ["tcp://localhost:2375", undefined],
  ["tcp://[::1]:2376", undefined],
  ["tcp://engine.example.test:2376", "engine.example.test"],
  ["tcp://[2001:db8::1]:2376", "2001:db8::1"],
])("the engine at %s has the remote name %s", async (url, remote) => {
  expect((await locate(DEFAULT_ENGINE, url)).remote).toBe(remote);
});
