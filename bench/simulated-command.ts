// Runs one operation in a project's folder, on the tests' simulated machines, which `apply` saves for the others.
import { readFileSync, writeFileSync } from "node:fs";
import { Transform } from "node:stream";
import { declaredMachines } from "../src/config/expand.ts";
import { loadCluster } from "../src/config/load.ts";
import type { Host } from "../src/host/host.ts";
import { apply } from "../src/operations/apply.ts";
import { plan } from "../src/operations/plan.ts";
import type { Drivers } from "../src/operations/session/types.ts";
import { status } from "../src/operations/status/index.ts";
import { etcdPeerUrl } from "../src/render/components/etcd.ts";
import { PORTS } from "../src/render/ports.ts";
import { simulatedDrivers } from "../test/harness/simulation/drivers.ts";
import { blankMachine } from "../test/harness/simulation/machines.ts";
import { machineAt, stage } from "../test/harness/simulation/stage.ts";
import { remember, texts } from "../test/harness/simulation/world.ts";

const SAVED = "world.json";
const HEALTHY = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";

/** Adds the answers that only `status` asks for: the machine's certificates, and its kubelet's health. */
function withAnswers(host: Host): Host {
  const answer = (script: string): string | undefined => {
    const held = Object.values(machineAt(host.label).installed).flatMap((each) => Object.entries(each.certificates));
    const pems = new Map(held.map(([path, id]) => [path, texts.get(id)]));
    if (script.includes("BEGIN CERTIFICATE")) return [...pems].map(([path, pem]) => `\n@${path}\n${pem}`).join("");
    const paths = /for file in (.*?); do cat/.exec(script)?.[1]?.split(" ");
    return paths?.map((path) => `${pems.get(path)}%\n`).join("");
  };
  return {
    ...host,
    async run(script) {
      const result = await host.run(script);
      return { ...result, stdout: answer(script) ?? result.stdout };
    },
    dial: async (address, port) =>
      port === PORTS.kubeletHealth
        ? new Transform({ transform: (_request, _encoding, done) => setImmediate(done, null, HEALTHY) })
        : host.dial(address, port),
  };
}

const operation = process.argv[2];
const simulated = simulatedDrivers(".bootkeel/test");
const drivers: Drivers = { ...simulated, connect: (machine) => withAnswers(simulated.connect(machine)) };
const loaded = Object.assign(await loadCluster(["cluster.yaml"]), { drivers });
const machines = declaredMachines(loaded.cluster);

if (operation === "apply") {
  for (const { name, addresses } of machines)
    stage.world.machines[name] = blankMachine(name, etcdPeerUrl(String(addresses[0])));
  await apply(loaded);
  writeFileSync(SAVED, JSON.stringify({ world: stage.world, certificates: [...texts.values()] }));
} else {
  const { world, certificates } = JSON.parse(readFileSync(SAVED, "utf8"));
  stage.world = world;
  certificates.forEach(remember);
  if (operation === "plan") {
    const [step] = (await plan(loaded)).steps;
    if (step) throw new Error(`plan found something to change: ${step.id}`);
  } else {
    const ready = (await status(loaded)).machines.filter(({ node }) => node?.ready);
    if (ready.length !== machines.length) throw new Error(`status found ${ready.length} machines Ready`);
  }
}
