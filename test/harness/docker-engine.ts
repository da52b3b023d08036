import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { quietTask } from "../../src/base/events.ts";
import type { JsonObject } from "../../src/base/json.ts";
import { quoteAll } from "../../src/base/shell.ts";
import type { RunResult } from "../../src/host/host.ts";
import { createAuthority, issueLeaf } from "../../src/pki/issue.ts";
import { diskOf } from "../../src/platforms/sandbox/disk.ts";
import { asRoot } from "../../src/platforms/sandbox/root.ts";
import { writeTree } from "../../src/release/assemble/tar.ts";
import { debianTree } from "../../src/release/packages/debian.ts";
import { Command, eventually } from "./command.ts";
import { PlainHosts } from "./plain-hosts.ts";
import { Project } from "./project.ts";
import { debianPins } from "./registry.ts";
import { scratchDirectory } from "./scratch.ts";

export const ENGINE = "engine";
const PACKAGES = ["docker.io", "docker-cli", "containerd", "runc"];

export async function dockerTrees(): Promise<string[]> {
  const pins = await debianPins(PACKAGES);
  return Promise.all(PACKAGES.map((name) => debianTree(pins[name] ?? "", quietTask.signal)));
}

export async function dockerClient(): Promise<string> {
  return join(await debianTree((await debianPins(PACKAGES))["docker-cli"] ?? "", quietTask.signal), "usr/bin/docker");
}

/** A folder as DOCKER_CERT_PATH wants it, under a new CA, with the server's pair beside the client's. */
export async function dockerCertificates(address: string): Promise<string> {
  const folder = scratchDirectory("certificates");
  const options = { now: new Date(), lifetimeMs: 86_400_000, algorithm: "ecdsa" as const };
  const authority = await createAuthority("test engine CA", options);
  const client = await issueLeaf(authority, { commonName: "operator", usages: ["client"] }, options);
  const server = await issueLeaf(authority, { commonName: ENGINE, names: [address], usages: ["server"] }, options);
  const files = {
    ca: authority.cert,
    cert: client.cert,
    key: client.key.reveal(),
    "server-cert": server.cert,
    "server-key": server.key.reveal(),
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, `${name}.pem`), text);
  return folder;
}

/** Overlay cannot stack on overlay, so its data is in one of the host's plain folders. */
export const ENGINE_UNIT = `[Service]
Type=notify
ExecStart=/usr/local/bin/dockerd --data-root /var/lib/containerd/docker --host unix:///run/docker.sock --host tcp://0.0.0.0:2376 \\
  --tlsverify --tlscacert /etc/docker/ca.pem --tlscert /etc/docker/server-cert.pem --tlskey /etc/docker/server-key.pem
Delegate=yes
KillMode=process
TasksMax=infinity
[Install]
WantedBy=multi-user.target
`;

/** Debian's Docker engine inside a host that has no way out, and a client that reaches it over mutual TLS. */
export class TestEngine {
  readonly hosts: PlainHosts;
  readonly address: string;
  readonly certificates: string;
  /** It leads `docker` to this engine and to no other, whatever the person who runs the tests has set up. */
  readonly env: NodeJS.ProcessEnv;

  private constructor(hosts: PlainHosts, certificates: string, client: string) {
    this.hosts = hosts;
    this.address = hosts.address(ENGINE);
    this.certificates = certificates;
    const folder = scratchDirectory("docker");
    mkdirSync(join(folder, "bin"));
    symlinkSync(client, join(folder, "bin/docker"));
    this.env = {
      PATH: `${join(folder, "bin")}${delimiter}${process.env.PATH}`,
      DOCKER_CONFIG: join(folder, "config"),
      DOCKER_CONTEXT: undefined,
      DOCKER_HOST: `tcp://${this.address}:2376`,
      DOCKER_TLS_VERIFY: "1",
      DOCKER_CERT_PATH: certificates,
      ...Object.fromEntries(
        ["HTTP", "HTTPS", "ALL"]
          .flatMap((kind) => [`${kind}_PROXY`, `${kind.toLowerCase()}_proxy`])
          .map((name) => [name, undefined]),
      ),
    };
  }

  static async start(): Promise<TestEngine> {
    const [hosts, trees] = await Promise.all([PlainHosts.create([ENGINE]), dockerTrees()]);
    const certificates = await dockerCertificates(hosts.address(ENGINE));
    const inbox = join(diskOf(hosts.sandbox, ENGINE), "kubelet");
    const programs = `find ${quoteAll(trees.map((tree) => `${tree}/usr`))} -type f -perm -100 ! -path '*/share/*'`;
    await asRoot(
      `cd ${quoteAll([inbox])}; ${programs} -exec cp -t . {} +; cp ${certificates}/*.pem .`,
      "hand a host Docker",
    );
    await hosts.sh(
      ENGINE,
      `cd /var/lib/kubelet; mkdir /etc/docker; mv *.pem /etc/docker; ln -s "$PWD"/* /usr/local/bin
      groupadd docker; usermod -aG docker admin
      cat >/etc/systemd/system/docker.service
      systemctl --quiet enable --now docker || { journalctl -u docker >&2; exit 1; }`,
      ENGINE_UNIT,
    );
    return new TestEngine(hosts, certificates, await dockerClient());
  }

  /** A project whose commands reach this engine as their default. */
  project(cluster: JsonObject): Project {
    const project = new Project({ platform: { type: "docker" }, ...cluster }, this.hosts);
    Object.assign(project.env, this.env);
    return project;
  }

  tryDocker(...args: readonly string[]): Promise<RunResult> {
    return this.#client(args).result;
  }

  async docker(...args: readonly string[]): Promise<string> {
    return (await this.#client(args).succeeds()).trim();
  }

  /** Gives the engine a small image of BusyBox. */
  async importBusybox(name: string): Promise<void> {
    const tree = await debianTree((await debianPins(["busybox-static"]))["busybox-static"] ?? "", quietTask.signal);
    const archive = join(scratchDirectory("busybox"), "root.tar");
    const links = ["sh", "sleep", "httpd", "yes", "head", "wget", "timeout", "sha256sum"].map((program) => ({
      path: `bin/${program}`,
      linkTo: "busybox",
    }));
    await writeTree(archive, [{ path: "bin/busybox", mode: 0o755, file: join(tree, "usr/bin/busybox") }, ...links]);
    await this.docker("import", archive, name);
  }

  /** The names of every container, volume and network but the engine's own. */
  async contents(): Promise<string[]> {
    const lists = await Promise.all([
      this.docker("ps", "--all", "--format", "{{.Names}}"),
      this.docker("volume", "ls", "--quiet"),
      this.docker("network", "ls", "--filter", "type=custom", "--format", "{{.Name}}"),
    ]);
    return (lists.join("\n").match(/\S+/g) ?? []).toSorted();
  }

  /** Cuts the host's power, and returns when the engine answers again. */
  async powerCycle(): Promise<void> {
    await this.hosts.powerOff(ENGINE);
    await this.hosts.powerOn(ENGINE);
    await eventually(() => this.docker("version"));
  }

  /** The journals of the machines that run, which the host's own logs lack. */
  async journals(): Promise<string> {
    const show = "journalctl --no-pager -n 400; tail -n 40 /var/log/pods/*/*/*.log";
    const each = `for id in $(docker ps -q); do docker exec $id sh -c '${show}'; done 2>&1`;
    return (await this.hosts.exec(ENGINE, each)).stdout;
  }

  #client(args: readonly string[]): Command {
    return new Command(this.hosts.onNetwork(["docker", ...args]), { env: { ...process.env, ...this.env } });
  }
}
