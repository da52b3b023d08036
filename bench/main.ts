import { availableParallelism, cpus, release, totalmem } from "node:os";
import { Argument, InvalidArgumentError, program } from "commander";
import { messageOf } from "../src/base/errors.ts";
import { obstacle } from "../test/harness/global-setup.ts";
import { type Options, type Part, say } from "./part.ts";
import { agent } from "./parts/agent.ts";
import { help } from "./parts/help.ts";
import { blank, install, parallel } from "./parts/install.ts";
import { noop } from "./parts/noop.ts";
import { plan } from "./parts/plan.ts";
import { policy } from "./parts/policy.ts";
import { released } from "./parts/released.ts";
import { render } from "./parts/render.ts";
import { scale } from "./parts/scale.ts";
import { serve } from "./parts/serve.ts";
import { start } from "./parts/start.ts";
import { upgrade } from "./parts/upgrade.ts";
import { wan } from "./parts/wan.ts";

const PARTS: Readonly<Record<string, Part>> = {
  help,
  render,
  scale,
  plan,
  install,
  released,
  noop,
  agent,
  policy,
  upgrade,
  parallel,
  blank,
  wan,
  start,
  serve,
};

function runCount(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a whole number, 1 or more.");
}

async function run(names: readonly string[], options: Options & { readonly json?: boolean }): Promise<void> {
  const chosen = Object.entries(PARTS).filter(([name]) => names.length === 0 || names.includes(name));
  const reason = chosen.some(([, part]) => part.needsHosts) && obstacle();
  if (reason) program.error(`The parts that start hosts cannot run on this machine: ${reason}.`);
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
  say(`${availableParallelism()} × ${cpus()[0]?.model}, ${memory}, kernel ${release()}, Node.js ${process.version}`);

  const results: Record<string, object> = {};
  for (const [name, part] of chosen) {
    try {
      const { json, lines } = await part.run(options);
      results[name] = json;
      (options.json ? say : console.log)([`${name}: ${part.summary}`, ...lines].join("\n  "));
    } catch (error) {
      say(`${name} failed: ${messageOf(error)}`);
      results[name] = { error: messageOf(error) };
      process.exitCode = 1;
    }
  }
  const whole = chosen.length === 1 ? Object.values(results)[0] : results;
  if (options.json) console.log(JSON.stringify(whole, null, 2));
}

const partList = Object.entries(PARTS).map(([name, { summary }]) => `  ${name.padEnd(10)}${summary}`);

await program
  .name("npm run bench --")
  .addArgument(new Argument("[parts...]", "all of them if none is named").choices(Object.keys(PARTS)))
  .option("--runs <n>", "how often each thing is measured", runCount, 5)
  .option("--json", "print one JSON object: a single part's results, or several parts' by name")
  .option("--timeline <file>", "draw the install part's median runs as SVG")
  .addHelpText("after", `\nParts:\n${partList.join("\n")}`)
  .action(run)
  .parseAsync();
