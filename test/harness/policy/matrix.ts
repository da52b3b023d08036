import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { bundle, scratchDirectory } from "../scratch.ts";
import { OUTSIDE, PORTS, SERVICE_OFFSET } from "./cast.ts";
import type { Target } from "./probe.ts";

const PATIENCE_MS = 8000;
/** How long closed cells are given to answer, after the last open one has. */
const GRACE_MS = 120;

let probeCode: string | undefined;

export function probeCommand(node: string): string[] {
  probeCode ??= readFileSync(bundle("test/harness/policy/probe.ts", join(scratchDirectory("probe"), "p.mjs")), "utf8");
  return [node, "--input-type=module", "-e", probeCode];
}

/** A running probe. Addresses are IPv4, then IPv6. */
export class Party {
  readonly id: string;
  readonly addresses: readonly string[];
  readonly service: readonly string[];
  readonly answered = new Set<string>();
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #events = new EventEmitter();

  constructor(
    id: string,
    child: ChildProcessWithoutNullStreams,
    addresses: readonly string[],
    service: readonly string[] = [],
  ) {
    this.id = id;
    this.addresses = addresses;
    this.service = service;
    this.#child = child;
    child.stderr.on("data", (text) => process.stderr.write(text));
    createInterface({ input: child.stdout }).on("line", (line) => {
      if (line === "done") this.#events.emit(line);
      else this.answered.add(line);
    });
  }

  /** Ends the attempts that are under way, and starts these. */
  async try(targets: readonly Target[]): Promise<void> {
    this.#child.stdin.write(`${JSON.stringify(targets)}\n`);
    await once(this.#events, "done", { signal: AbortSignal.timeout(60_000) });
  }
}

/** A cell is `source > destination port family way`. */
export function targetsOf(source: Party, parties: readonly Party[]): Target[] {
  return parties.flatMap(({ id, addresses, service }) => {
    const ways = { direct: addresses, service: source.id === OUTSIDE ? [] : service };
    return Object.entries(ways).flatMap(([way, hosts]) =>
      hosts.flatMap((host) =>
        PORTS.map((name) => ({
          cell: `${source.id} > ${id} ${name} v${host.includes(":") ? 6 : 4} ${way}`,
          host,
          protocol: name.slice(0, 3),
          port: Number(name.slice(3)) + (way === "service" ? SERVICE_OFFSET : 0),
        })),
      ),
    );
  });
}

function isOpen(cell: string, expected: readonly string[]): boolean {
  const [source = "", , destination = "", ...traits] = cell.split(" ");
  const fits = (patterns: string, word: string): boolean =>
    new RegExp(`^(${patterns.replaceAll(",", "|").replaceAll("*", ".*")})$`).test(word);
  const toItself = source === destination;
  const decisive = expected.findLast((line) => {
    const [, sources = "", , destinations = "", ...limits] = line.split(" ");
    // No policy keeps a pod from itself, so only a line that says `itself` does.
    if (toItself !== limits.includes("itself")) return false;
    const within = limits.every((limit) => limit === "itself" || traits.some((trait) => fits(limit, trait)));
    return within && fits(sources, source) && fits(destinations, destination);
  });
  return !decisive?.startsWith("-");
}

/** Tries every cell once, and gives those that are not as `expected`, which is written as in a `Case`. */
export async function wrongCells(
  parties: readonly Party[],
  expected: readonly string[],
  patienceMs = PATIENCE_MS,
): Promise<string[]> {
  const work = parties.map((party) => ({ party, targets: targetsOf(party, parties) }));
  const cells = work.flatMap(({ party, targets }) =>
    targets.map(({ cell }) => ({ party, cell, open: isOpen(cell, expected) })),
  );
  for (const { answered } of parties) answered.clear();
  await Promise.all(work.map(({ party, targets }) => party.try(targets)));
  const deadline = performance.now() + patienceMs;
  while (performance.now() < deadline && cells.some(({ party, cell, open }) => open && !party.answered.has(cell))) {
    await sleep(10);
  }
  await sleep(GRACE_MS);
  await Promise.all(parties.map((party) => party.try([])));
  return cells
    .filter(({ party, cell, open }) => open !== party.answered.has(cell))
    .map(({ cell, open }) => `${cell} is ${open ? "closed" : "open"}`);
}
