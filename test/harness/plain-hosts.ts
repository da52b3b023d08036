import { join } from "node:path";
import { quietTask } from "../../src/base/events.ts";
import type { JsonObject } from "../../src/base/json.ts";
import { quote } from "../../src/base/shell.ts";
import type { Role } from "../../src/config/scalars.ts";
import { nthAddress } from "../../src/net/cidr.ts";
import { gatewayOf } from "../../src/platforms/sandbox/addresses.ts";
import { ensureKey } from "../../src/platforms/sandbox/disk.ts";
import { findSandbox, recordedPort } from "../../src/platforms/sandbox/record.ts";
import { startHosts } from "../../src/platforms/sandbox/sandbox.ts";
import { Hosts } from "./hosts.ts";
import { scratchDirectory } from "./scratch.ts";

const SUBNET = "172.31.0.0/24";
export const GATEWAY = gatewayOf(SUBNET);
const JUMP = "jump";

export interface PlainOptions {
  /** Adds a host named `jump`, with the user `hop` and a key of its own. The others then take SSH from it alone. */
  readonly jump?: boolean;
  /** What `admin`'s sudo asks for. Without it, sudo asks for nothing. */
  readonly sudoPassword?: string;
}

/** Debian hosts that Bootkeel did not make, for the ssh platform. Each has the sudo user `admin`. */
export class PlainHosts extends Hosts {
  /** Where the hosts, and a project's commands, reach what `expose` offers. */
  readonly gateway = GATEWAY;
  readonly identityFile: string;
  readonly jumpIdentityFile: string;
  readonly #order: readonly string[];

  private constructor(directory: string, names: readonly string[]) {
    const sandbox = findSandbox(directory, directory);
    super(sandbox, (wanted) => {
      const hosts = wanted.map((name) => ({ name, addresses: [this.address(name)], ports: [], memoryMiB: 4096 }));
      return startHosts(sandbox, { network: { subnets: [SUBNET], internet: false }, hosts }, quietTask);
    });
    this.identityFile = join(directory, "admin_key");
    this.jumpIdentityFile = join(directory, "hop_key");
    this.#order = names;
  }

  static async create(names: readonly string[], { jump, sudoPassword }: PlainOptions = {}): Promise<PlainHosts> {
    const all = jump ? [...names, JUMP] : names;
    const hosts = new PlainHosts(scratchDirectory("plain"), all);
    const [key, jumpKey] = await Promise.all([ensureKey(hosts.identityFile), ensureKey(hosts.jumpIdentityFile)]);
    await hosts.powerOn(...all);
    const admin = [
      addUserScript("admin", jump ? `from="${hosts.address(JUMP)}" ${key}` : key),
      `echo 'admin ALL=(ALL) ${sudoPassword ? "" : "NOPASSWD:"} ALL' >/etc/sudoers.d/admin`,
      sudoPassword ? `printf '%s\\n' ${quote(`admin:${sudoPassword}`)} | chpasswd` : "",
    ].join("\n");
    await Promise.all(all.map((name) => hosts.sh(name, jump && name === JUMP ? addUserScript("hop", jumpKey) : admin)));
    return hosts;
  }

  /** 172.31.0.11 and up, in the order of the names. */
  address(name: string): string {
    if (!this.#order.includes(name)) throw new Error(`there is no host ${name}`);
    return nthAddress(SUBNET, 11 + this.#order.indexOf(name));
  }

  /** For code in the test's own process, which reaches sshd on 127.0.0.1 only. */
  sshPort(name: string): number {
    return Number(recordedPort(this.sandbox, name, 22));
  }

  /** The cluster file's `platform`. No ssh_config of the person who runs the tests is read. */
  get platform(): JsonObject {
    const jump = this.#order.includes(JUMP)
      ? { host: this.address(JUMP), user: "hop", identityFile: this.jumpIdentityFile }
      : undefined;
    return { type: "ssh", ssh: { user: "admin", identityFile: this.identityFile, configFile: "/dev/null", jump } };
  }

  /** An entry of the cluster file's `machines`. */
  machine(name: string, role: Role): JsonObject {
    return { name, role, address: this.address(name) };
  }
}

/** `*` is no password, where useradd's own `!` would lock the account against keys too. */
export function addUserScript(user: string, authorizedKey: string, shell = "/bin/bash"): string {
  return `useradd --create-home --shell ${shell} --password '*' ${user}
    mkdir /home/${user}/.ssh; echo ${quote(authorizedKey)} >/home/${user}/.ssh/authorized_keys`;
}
