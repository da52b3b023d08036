import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { JsonObject } from "../../src/base/json.ts";
import { condaPrograms } from "./conda.ts";
import { repositoryFile, scratchDirectory } from "./scratch.ts";
import { tofuEnvironment } from "./tofu.ts";

export const REGION = "us-east-2";
const PORT = 5000;

/** As Fedora describes its own. The older one and the other stream must not be chosen. */
const IMAGES = [
  ["ami-00000001", "stable 43.1", "2026-01-01"],
  ["ami-00000002", "stable 44.1", "2026-06-01"],
  ["ami-00000003", "next 45.1", "2026-07-01"],
].map(([ami_id, release, day]) => ({
  ami_id,
  name: `fedora-coreos-${release}`,
  description: `Fedora CoreOS ${release} x86_64`,
  creation_date: `${day}T00:00:00.000Z`,
  owner_id: "125523088429",
  public: true,
  state: "available",
  architecture: "x86_64",
  virtualization_type: "hvm",
  root_device_type: "ebs",
  root_device_name: "/dev/xvda",
  image_type: "machine",
  hypervisor: "xen",
  platform: null,
  sriov: "simple",
}));

export interface MotoInstance {
  readonly InstanceId: string;
  readonly ImageId: string;
  readonly PrivateIpAddress: string;
  readonly PublicIpAddress?: string;
  readonly Tags?: readonly { readonly Key: string; readonly Value: string }[];
}

/** A pretend AWS on the loopback of a network namespace. */
export class Moto {
  /** For OpenTofu, in that same namespace. */
  readonly env: NodeJS.ProcessEnv;
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #answers: AsyncIterator<string>;
  #log = "";

  private constructor([program = "", ...args]: readonly string[], env: NodeJS.ProcessEnv) {
    const images = join(scratchDirectory("moto"), "images.json");
    writeFileSync(images, JSON.stringify(IMAGES));
    this.env = { ...env, AWS_ENDPOINT_URL: `http://127.0.0.1:${PORT}` };
    this.#child = spawn(program, args, { env: { ...env, MOTO_AMIS_PATH: images } });
    this.#child.stderr.on("data", (text) => {
      this.#log += text;
    });
    this.#answers = createInterface({ input: this.#child.stdout })[Symbol.asyncIterator]();
  }

  /** `inNamespace` gives the line that runs a command there. */
  static async start(inNamespace: (command: readonly string[]) => string[]): Promise<Moto> {
    const python = join(await condaPrograms("moto=5.1"), "python");
    const server = [python, "-I", repositoryFile("test/harness/moto-server.py"), String(PORT), REGION];
    const moto = new Moto(inNamespace(server), await tofuEnvironment("aws"));
    await moto.call("ec2", "describe_vpcs");
    return moto;
  }

  /** One call of AWS's API, by boto3's names. */
  async call<T>(service: string, name: string, args: JsonObject = {}): Promise<T> {
    this.#child.stdin.write(`${JSON.stringify([service, name, args])}\n`);
    const { value } = await this.#answers.next();
    const answer = JSON.parse(value ?? JSON.stringify({ failure: `moto has ended: ${this.#log}` }));
    if (answer.failure) throw new Error(answer.failure);
    return answer;
  }

  async instances(): Promise<MotoInstance[]> {
    const Filters = [{ Name: "instance-state-name", Values: ["pending", "running", "stopped"] }];
    const { Reservations } = await this.call<{ Reservations: { Instances: MotoInstance[] }[] }>(
      "ec2",
      "describe_instances",
      { Filters },
    );
    return Reservations.flatMap(({ Instances }) => Instances);
  }

  async userData(InstanceId: string): Promise<string> {
    const args = { InstanceId, Attribute: "userData" };
    const { UserData } = await this.call<{ UserData: { Value: string } }>("ec2", "describe_instance_attribute", args);
    return Buffer.from(UserData.Value, "base64").toString();
  }

  /** How many there are of each kind that a cluster makes. Network cards are left out: moto keeps those of whatever it ends. */
  async census(): Promise<Record<string, number>> {
    const kinds = [
      ...[
        "Vpcs",
        "Subnets",
        "SecurityGroups",
        "RouteTables",
        "InternetGateways",
        "Addresses",
        "Volumes",
        "LaunchTemplates",
      ].map((kind) => ["ec2", kind]),
      ["autoscaling", "AutoScalingGroups"],
      ["elbv2", "LoadBalancers"],
      ["elbv2", "TargetGroups"],
      ["route53", "HostedZones"],
      ["iam", "Roles"],
    ];
    const counts: Record<string, number> = { Instances: (await this.instances()).length };
    for (const [service = "", kind = ""] of kinds) {
      const call = (/route53|iam/.test(service) ? "list" : "describe") + kind.replace(/[A-Z]/g, "_$&").toLowerCase();
      counts[kind] = (await this.call<Record<string, unknown[]>>(service, call))[kind]?.length ?? 0;
    }
    return counts;
  }

  stop(): void {
    this.#child.kill("SIGKILL");
  }
}
