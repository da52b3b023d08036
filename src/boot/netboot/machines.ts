import pLimit, { type LimitFunction } from "p-limit";
import type { Task } from "../../base/events.ts";
import type { JsonObject } from "../../base/json.ts";
import type { Os } from "../../config/os.ts";
import { isRefusal, REFUSALS } from "./disk.ts";
import { diskTerms, installerBoot, installerIgnition } from "./installer.ts";
import type { Card, InstallRecord, Installs } from "./installs.ts";
import type { Loader } from "./scripts.ts";

export interface BootableMachine extends Card {
  readonly os: Os;
  readonly version: string;
  readonly metadata: JsonObject;
  /** Whether its config is a pointer with a token, as things now stand. */
  takesToken(record: InstallRecord): Promise<boolean>;
  /** `server` is where the machine reached us, as `host:port`. */
  pointer(server: string): Promise<object> | object;
  /** The config with no secret, after which it takes SSH logins. */
  firstBoot(): object;
}

export interface MachineService {
  /** By MAC address. */
  readonly machines: ReadonlyMap<string, BootableMachine>;
  readonly installs: Installs;
  isTokenWindowOpen(): boolean;
  readonly task: Task;
}

export interface Answer {
  readonly status?: number;
  readonly type?: string;
  readonly body: string | Buffer;
}

interface Asked {
  readonly machine: BootableMachine;
  /** The server's URL. */
  readonly server: string;
  /** Who asks. */
  readonly address: string;
}

export function refused(status: number, why: string): Answer {
  return { status, body: `${why}\n` };
}

const json = (value: object): Answer => ({ type: "application/json", body: JSON.stringify(value) });
const GONE = refused(410, "This machine is installed. To erase it, run: bootkeel machine reinstall");

/** What the file's own machines are told, on their way from blank to installed. */
export class MachineAnswers {
  readonly #service: MachineService;
  readonly #turns = new Map<string, LimitFunction>();
  readonly #said = new Map<string, string>();

  constructor(service: MachineService) {
    this.#service = service;
  }

  async bootScript({ machine, server }: Asked, loader: Loader): Promise<Answer> {
    const record = await this.#service.installs.get(machine);
    const { installed, refused: refusal } = record;
    const { disk, erase } = diskTerms({ ...machine, ...record });
    if (!installed && refusal && refusal.terms.disk === disk && refusal.terms.erase === erase) {
      this.#say(machine, `was not installed: ${refusal.why}`, "warning");
      return { body: loader.leave(`${machine.name} was not installed, and bootkeel machine installs says why`) };
    }
    this.#say(
      machine,
      installed ? "boots from its disk" : `boots the installer of ${machine.os.name} ${machine.version}`,
    );
    if (installed) return { body: loader.leave(`${machine.name} is installed, and boots from its disk`) };
    return { body: loader.boot(installerBoot({ ...machine, server })) };
  }

  async installerConfig({ machine, server }: Asked): Promise<Answer> {
    const { installed, reinstall } = await this.#service.installs.get(machine);
    return installed ? GONE : json(installerIgnition({ ...machine, server, reinstall }, { report: true }));
  }

  /** The installer has looked at the disks, and left them alone. */
  refusal({ machine }: Asked, reason: string, disks: string): Promise<Answer> {
    return this.#inTurn(machine, async (record) => {
      if (!isRefusal(reason)) return refused(400, "That is no reason.");
      if (record.installed) return { body: "" };
      // Anyone may have sent this, and it is shown on a terminal.
      const found = disks.replace(/[^\w/.:,()@+ -]/g, "?").slice(0, 2000) || "none";
      const why = `${REFUSALS[reason].replace("NAME", machine.name)}, and boot it again. Its disks: ${found}`;
      const terms = diskTerms({ ...machine, ...record });
      await this.#service.installs.set(machine, { ...record, refused: { why, terms } });
      this.#say(machine, `was not installed: ${why}`, "warning");
      return { body: "" };
    });
  }

  /** Anyone can send any MAC address, so a token goes out only in the window, and only to the first to ask. */
  systemConfig({ machine, server, address }: Asked): Promise<Answer> {
    const { installs, isTokenWindowOpen } = this.#service;
    return this.#inTurn(machine, async (record) => {
      if (record.installed) return GONE;
      const withToken = await machine.takesToken(record);
      if (withToken && record.claimant !== undefined && record.claimant !== address) {
        const remedy = `If that one is not ${machine.name}, run \`bootkeel token revoke ${machine.name}\` and then \`bootkeel machine reinstall ${machine.name}\``;
        this.#say(
          machine,
          `was refused its token at ${address}, since ${record.claimant} has it. ${remedy}`,
          "warning",
        );
        return refused(403, "Another address has claimed this machine's token.");
      }
      if (withToken && !isTokenWindowOpen()) {
        this.#say(machine, "waits for its token. Run `bootkeel serve` with --token-window", "warning");
        return refused(503, "No tokens are being handed out.");
      }
      const config = withToken ? await machine.pointer(new URL(server).host) : machine.firstBoot();
      if (record.claimant !== address || record.refused)
        await installs.set(machine, { ...record, claimant: address, refused: undefined });
      this.#say(machine, `installs, at ${address}`);
      return json(config);
    });
  }

  installed({ machine, address }: Asked): Promise<Answer> {
    return this.#inTurn(machine, async (record) => {
      const { installed, claimant } = record;
      if (installed) return { body: "" };
      // Without tokens anyone may have read the config since, and must not keep the machine from finishing.
      if (claimant === undefined || (claimant !== address && (await machine.takesToken(record)))) {
        return refused(409, "This machine was given no config to install.");
      }
      await this.#service.installs.set(machine, { installed: true });
      this.#say(machine, "is installed");
      return { body: "" };
    });
  }

  #inTurn(machine: Card, work: (record: InstallRecord) => Promise<Answer>): Promise<Answer> {
    const turn = this.#turns.get(machine.mac) ?? pLimit(1);
    this.#turns.set(machine.mac, turn);
    return turn(async () => work(await this.#service.installs.get(machine)));
  }

  /** A machine that asks again and again is reported once. */
  #say({ name }: Card, what: string, type: "notice" | "warning" = "notice"): void {
    if (this.#said.get(name) !== what) this.#service.task.emit({ type, message: `${name} ${what}.` });
    this.#said.set(name, what);
  }
}
