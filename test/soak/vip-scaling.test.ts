import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { forTest, Project } from "../harness/index.ts";

const VIP = "172.30.0.100";
const ADDRESSES: Readonly<Record<string, string>> = { low: "172.30.0.11", c2: "172.30.0.12", c3: "172.30.0.13" };
const file = (...names: string[]) => ({
  controlPlane: { vip: VIP },
  machines: names.map((name) => ({ name, role: "control-plane", address: ADDRESSES[name] })),
});

// Of two holders, the one with the higher address never yields, so a low one that is left out shows as a second.
test("the VIP has one holder while a controller is added alone, and while it is removed", async () => {
  const project = forTest(new Project(file("c2", "c3")));
  await project.apply();

  const holds = async (name: string): Promise<boolean> =>
    (await project.hosts.exec(name, "ip -o address")).stdout.includes(` ${VIP}/`);
  const holders = async (): Promise<number> =>
    (await Promise.all(Object.keys(ADDRESSES).map(holds))).filter(Boolean).length;
  /** How many looks in a row found more than one holder. A hand-over may fall between the hosts of one look. */
  async function longestShareDuring(work: Promise<unknown>): Promise<number> {
    let [running, row, longest] = [true, 0, 0];
    const watched = work.finally(() => {
      running = false;
    });
    watched.catch(() => {});
    while (running) {
      row = (await holders()) > 1 ? row + 1 : 0;
      longest = Math.max(longest, row);
      await sleep(300);
    }
    await watched;
    return longest;
  }

  project.write(file("c2", "c3", "low"));
  expect(await longestShareDuring(project.apply("--only", "low").then(() => sleep(5000)))).toBeLessThan(2);
  expect(await holders()).toBe(1);
  project.write(file("c2", "c3"));
  expect(await longestShareDuring(project.apply("--allow-remove", "low"))).toBeLessThan(2);
  await project.must("plan", "--exit-code");
});
