// The platform with no Kubernetes, against a real engine. Whole clusters are in test/soak/docker.test.ts.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { totalmem } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import type { JsonObject } from "../../src/base/json.ts";
import { eventually } from "../harness/command.ts";
import { dockerCertificates, ENGINE, TestEngine } from "../harness/docker-engine.ts";
import { BUILT_COMMAND } from "../harness/offline-command.ts";
import type { Project } from "../harness/project.ts";
import { bundle, scratchDirectory } from "../harness/scratch.ts";

const C1 = { name: "c1", role: "control-plane" };
const W1 = { name: "w1", role: "worker" };
const STRANGERS = ["stranger", "stranger-net", "stranger-volume"];

let engine: TestEngine;
let driver: string;

beforeAll(async () => {
  engine = await TestEngine.start();
  driver = bundle("test/harness/platform-driver.ts", join(scratchDirectory("driver"), "driver.mjs"));
});
afterAll(() => engine?.hosts.destroy());

function fileWith(docker: JsonObject, rest: JsonObject = {}): JsonObject {
  return { platform: { type: "docker", docker }, machines: [C1], ...rest };
}

/** What each action gave, or the error that ended them. */
async function drive(project: Project, ...actions: string[]): Promise<unknown[]> {
  const { stdout, stderr } = await project.spawn([
    process.execPath,
    driver,
    project.file,
    project.directory,
    ...actions,
  ]).result;
  if (stdout === "") throw new Error(stderr);
  return stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
}

async function failureOf(project: Project, action = "start"): Promise<unknown> {
  return (await drive(project, action))[0];
}

describe("two machines on a remote engine", () => {
  const settings = { subnets: ["10.213.7.0/24"], ports: [{ machine: "w1", port: 80, hostPort: 8080 }] };
  const file = fileWith(settings, { machines: [C1, W1] });
  let project: Project;
  let image: string;
  let api: string;

  beforeAll(async () => {
    project = engine.project(file);
    expect(await drive(project, "survey", "start")).toEqual([{ missing: ["c1", "w1"], stopped: [] }, "done"]);
    image = await engine.docker("inspect", "--format", "{{.Config.Image}}", "bootkeel-test.c1");
    api = String(((await drive(project, "api"))[0] as string[])[0]);
  });

  test("each boots systemd with an identity and an address of its own", async () => {
    const look = "systemctl is-system-running; hostname; ip -br -4 address show eth0 | awk '{print $3}'";
    const [seen, ids] = await drive(project, look, "cat /etc/machine-id");
    expect(seen).toEqual(["running\nc1\n10.213.7.11/24", "running\nw1\n10.213.7.12/24"]);
    expect(new Set(ids as string[]).size).toBe(2);
  });

  test("a machine can change nothing kernel-wide, and sees no disk", async () => {
    const look = `for path in /proc/sys/vm/swappiness /proc/irq /sys/kernel /proc/sys/net/ipv4/ip_forward; do
        findmnt -no OPTIONS -T $path | tail -n 1 | cut -d, -f1; done | xargs
      find /dev -type b | wc -l; readlink /dev/kmsg; systemctl is-enabled systemd-sysctl
      setpriv --dump | grep bounding | grep -cE 'sys_(boot|module|time|rawio)|syslog'`;
    expect((await drive(project, look))[0]).toEqual(Array(2).fill("ro ro ro rw\n0\nnull\nmasked\n0"));
  });

  test("the engine's name server answers at an address that a pod can reach", async () => {
    const asPod = `ip netns add pod; ip link add to-pod up type veth peer name eth0 netns pod; ip address add 10.9.9.1/24 dev to-pod
      ip netns exec pod sh -c 'ip address add 10.9.9.2/24 dev eth0; ip link set eth0 up; ip route add default via 10.9.9.1
        getent ahostsv4 bootkeel-test.w1 | head -n 1 | cut -d" " -f1'
      grep -c '^nameserver 127' /etc/resolv.conf; getent ahostsv4 bootkeel-test.c1 | head -n 1 | cut -d' ' -f1`;
    expect((await drive(project, asPod))[0]).toEqual(Array(2).fill("10.213.7.12\n0\n10.213.7.11"));
  });

  test("the API and other ports are published on the engine's address", async () => {
    await drive(project, "for port in 80 6443; do systemd-run socat TCP-LISTEN:$port,fork EXEC:hostname; done");
    const greeting = (target: string): Promise<string> =>
      eventually(() => project.spawn(["bash", "-c", `grep . </dev/tcp/${target.replace(":", "/")}`]).succeeds());
    expect(api).toMatch(new RegExp(`^${engine.address}:2\\d{4}$`));
    expect([await greeting(api), await greeting(`${engine.address}:8080`)]).toEqual(["c1\n", "w1\n"]);
  });

  test("`bootkeel ssh` runs a command, and gives its exit status", async () => {
    project.write({ ...file, kubernetes: { source: "upstream" } });
    expect(await project.bootkeel("ssh", "w1", "--", "hostname; exit 7")).toMatchObject({ code: 7, stdout: "w1\n" });
    project.write(file);
  });

  test("a context, the file's own TLS settings and ssh:// reach the same machines", async () => {
    const pem = (name: string): string => join(engine.certificates, `${name}.pem`);
    const [host, tls] = [String(engine.env.DOCKER_HOST), { ca: pem("ca"), cert: pem("cert"), key: pem("key") }];
    await engine.docker(
      "context",
      "create",
      "far",
      "--docker",
      `host=${host},ca=${tls.ca},cert=${tls.cert},key=${tls.key}`,
    );
    const bin = scratchDirectory("bin");
    const options = `-F none -i ${engine.hosts.identityFile} -o UserKnownHostsFile=${bin}/known -o StrictHostKeyChecking=accept-new`;
    writeFileSync(
      join(bin, "ssh"),
      `#!/bin/sh\nexec /usr/bin/ssh ${options} -o HostName=${engine.address} -o LogLevel=ERROR "$@"\n`,
      { mode: 0o755 },
    );
    const noDefault = { DOCKER_HOST: `unix://${bin}/none`, DOCKER_TLS_VERIFY: undefined, DOCKER_CERT_PATH: undefined };
    Object.assign(project.env, noDefault, { PATH: `${bin}:${engine.env.PATH}` });
    try {
      for (const way of [{ context: "far" }, { host, tls }, { host: "ssh://admin@alias" }]) {
        project.write(fileWith({ ...settings, ...way }, { machines: [C1, W1] }));
        expect(await drive(project, "hostname", "api")).toEqual([
          ["c1", "w1"],
          [api, expect.any(String)],
        ]);
      }
    } finally {
      Object.assign(project.env, engine.env);
      project.write(file);
    }
  });

  test("they return by themselves after a power cut, with their files, addresses and ports", async () => {
    await drive(project, "echo kept >/etc/mark");
    await engine.powerCycle();
    await eventually(async () => expect(await drive(project, "survey")).toEqual([{ missing: [], stopped: [] }]));
    const [seen, ports] = await drive(project, "cat /etc/mark; hostname -I", "api");
    expect([seen, (ports as string[])[0]]).toEqual([["kept\n10.213.7.11", "kept\n10.213.7.12"], api]);
  });

  test("a port that is taken is named, and new settings reach a stopped machine that keeps its files", async () => {
    await engine.docker("network", "create", "--subnet", "10.213.8.0/24", "stranger-net");
    const stranger = [
      "--name",
      "stranger",
      "--network",
      "stranger-net",
      "-v",
      "stranger-volume:/data",
      "-p",
      "8081:80",
    ];
    await engine.docker("run", "--detach", ...stranger, "--entrypoint", "sleep", image, "infinity");
    await engine.docker("stop", "bootkeel-test.w1");
    const change = (hostPort: number, source: string): void => {
      const mounts = [{ source, target: "/srv/certificates", readOnly: true, machines: ["w1"] }];
      project.write(
        fileWith({ ...settings, ports: [{ machine: "w1", port: 80, hostPort }], mounts }, { machines: [C1, W1] }),
      );
    };
    change(8081, "/etc/docker");
    expect(await failureOf(project)).toMatchObject({
      code: "docker.port-taken",
      message: expect.stringContaining("8081"),
    });
    change(8082, "/no/such/folder");
    expect(await failureOf(project)).toMatchObject({ code: "docker.mount-missing" });
    change(8082, "/etc/docker");
    expect(await drive(project, "survey", "start", "cat /etc/mark; ls /srv/certificates/ca.pem 2>/dev/null")).toEqual([
      { missing: [], stopped: ["w1"] },
      "done",
      ["kept", "kept\n/srv/certificates/ca.pem"],
    ]);
  });

  test("another cluster can take neither their names nor their subnet", async () => {
    expect(await failureOf(engine.project(file), "survey")).toMatchObject({ code: "docker.name-taken" });
    const neighbour = engine.project(fileWith({ subnets: settings.subnets }, { name: "other" }));
    expect(await failureOf(neighbour)).toMatchObject({ code: "docker.subnet-taken" });
    await drive(engine.project(file), "destroy");
    expect(await engine.contents()).toContain("bootkeel-test.c1");
  });

  test("destroy leaves nothing of theirs, and leaves a stranger's alone", async () => {
    expect(await drive(project, "destroy")).toEqual(["done"]);
    expect(await engine.contents()).toEqual(STRANGERS);
    expect(await engine.docker("inspect", "--format", "{{.State.Status}}", "stranger")).toBe("running");
  });
});

test("the engine's host as the node has that host's address, and its firewall exceptions go with it", async () => {
  const project = engine.project(fileWith({ hostNode: true }, { machines: [{ ...C1, address: engine.address }] }));
  const exceptions = async (): Promise<string> =>
    (await engine.hosts.exec(ENGINE, "iptables -S DOCKER-USER | grep -c 10.244")).stdout;
  expect(await drive(project, "start")).toEqual(["done"]);
  const [seen, api] = await drive(project, "systemctl is-system-running; hostname -I", "api");
  expect([seen, api]).toEqual([[expect.stringContaining(`running\n${engine.address}`)], [`${engine.address}:6443`]]);
  expect(await exceptions()).toBe("2\n");
  await drive(project, "destroy");
  expect(await exceptions()).toBe("0\n");
  expect((await engine.contents()).filter((name) => !STRANGERS.includes(name))).toEqual([]);
});

describe("each fault has a message of its own", () => {
  const codeOf = async (docker: JsonObject, rest?: JsonObject): Promise<unknown> =>
    ((await failureOf(engine.project(fileWith(docker, rest)))) as JsonObject).code;

  test("an engine that is down", async () => {
    expect(await codeOf({ host: `tcp://${engine.address}:2377` })).toBe("docker.engine-down");
    expect(await codeOf({ context: "nowhere" })).toBe("docker.no-context");
  });

  test("a wrong certificate, on either side", async () => {
    const other = await dockerCertificates(engine.address);
    const withFiles = (ca: string, cert: string, key = cert): Promise<unknown> =>
      codeOf({
        host: engine.env.DOCKER_HOST,
        tls: { ca: `${ca}/ca.pem`, cert: `${cert}/cert.pem`, key: `${key}/key.pem` },
      });
    expect(await withFiles(other, engine.certificates)).toBe("docker.engine-certificate");
    expect(await withFiles(engine.certificates, other)).toBe("docker.client-certificate");
    expect(await withFiles(engine.certificates, engine.certificates, other)).toBe("docker.tls-files");
  });

  test("too little memory", async () => {
    const pools = [{ name: "w", role: "worker", count: Math.ceil(totalmem() / 2 ** 20 / 300) }];
    const network = { podCIDR: "10.128.0.0/10" };
    expect(await codeOf({ subnets: ["10.213.0.0/16"] }, { network, pools })).toBe("docker.memory");
  });

  test("a failed pull", async () => {
    expect(await codeOf({ baseImage: "127.0.0.1:1/debian:13" })).toBe("docker.pull-failed");
  });

  test("an engine other than the one that the cluster was made on", async () => {
    const project = engine.project(fileWith({}));
    mkdirSync(project.stateDirectory, { recursive: true });
    writeFileSync(join(project.stateDirectory, "docker.json"), '{"version": 1, "url": "ssh://old", "name": "old"}');
    for (const action of ["survey", "destroy"]) {
      expect(await failureOf(project, action)).toMatchObject({ code: "docker.other-engine" });
    }
  });
});

test("for a user without root, init chooses docker if an engine answers, and says so", async () => {
  const init = async (env: NodeJS.ProcessEnv): Promise<string> => {
    const project = engine.project({});
    Object.assign(project.env, env);
    // A user namespace gives another user id, and leaves the test's files readable.
    const user = ["unshare", "--map-user=1000", "--map-group=1000", process.execPath, BUILT_COMMAND];
    const { stderr } = await project.spawn([...user, "init", "-f", "new.yaml"]).result;
    return stderr + readFileSync(join(project.directory, "new.yaml"), "utf8");
  };
  expect(await init({})).toMatch(/Platform: docker, since the sandbox needs root.*type: docker/s);
  expect(await init({ DOCKER_HOST: `tcp://${engine.address}:2377` })).toContain("type: sandbox");
});
