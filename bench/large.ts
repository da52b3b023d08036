import { nthAddress } from "../src/net/cidr.ts";
import { Project } from "../test/harness/project.ts";
import { now } from "./measure.ts";

const REPORT = `process.on("exit", () => {
  const { userCPUTime, systemCPUTime, maxRSS } = process.resourceUsage();
  console.error("used", userCPUTime + systemCPUTime, maxRSS);
})`;

export interface Usage {
  readonly seconds: number;
  readonly cpuSeconds: number;
  readonly peakMB: number;
}

/** A cluster file with 3 controllers, and the rest workers. None of them exists. */
export function largeProject(count: number): Project {
  const machines = Array.from({ length: count }, (_, index) => ({
    name: `m${index}`,
    role: index < 3 ? "control-plane" : "worker",
    address: nthAddress("172.31.0.0/16", index + 11),
  }));
  return new Project({ platform: { type: "ssh" }, network: { podCIDR: "10.128.0.0/13" }, machines });
}

/** Runs a JavaScript program in the project's folder. */
export async function usageOf(project: Project, ...command: readonly string[]): Promise<Usage> {
  const start = now();
  const running = project.spawn([
    process.execPath,
    `--import=data:text/javascript,${encodeURIComponent(REPORT)}`,
    ...command,
  ]);
  await running.succeeds();
  const seconds = now() - start;
  const [, microseconds, kibibytes] = await running.prints(/^used (\d+) (\d+)$/m);
  return { seconds, cpuSeconds: Number(microseconds) / 1e6, peakMB: (Number(kibibytes) * 1024) / 1e6 };
}
