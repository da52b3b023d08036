import { expect, test } from "vitest";
import { quietTask } from "../../src/base/events.ts";
import type { MachineContext } from "../../src/engine/actions/context.ts";
import { inspectorOf } from "../../src/engine/actions/health.ts";
import type { Component } from "../../src/render/machine-config.ts";
import { folderHost } from "../harness/folder-host.ts";

const unit = (name: string): Component => ({ name, revision: "1", runtime: { kind: "unit", unit: name } }) as Component;
const [agent, operator] = [unit("agent"), unit("operator")];

/** A machine on which only the units in `pids` run. The others have failed. */
function machineWith(pids: Readonly<Record<string, number>>) {
  const host = folderHost({});
  const scripts: string[] = [];
  const cases = Object.entries(pids).map(([name, pid]) => `is-active*${name}) ;; *MainPID*${name}) echo ${pid};;`);
  const standIns = `systemctl() { case "$*" in ${cases.join(" ")} is-active*) return 3;; esac; }
journalctl() { [ "$1" = --sync ] || echo "$2 has ended"; }
sleep() { :; }`;
  const run = (script: string) => {
    scripts.push(script);
    return host.run(`${standIns}\n${script}`);
  };
  const context = { host: { ...host, run }, task: quietTask } as MachineContext;
  return { inspect: inspectorOf(context, [agent, operator]), scripts };
}

test("one script finds every component that is up, and what it found is used once", async () => {
  const { inspect, scripts } = machineWith({ agent: 11, operator: 22 });
  expect([(await inspect(agent)).pid, (await inspect(operator)).pid]).toEqual(["11", "22"]);
  expect(scripts).toHaveLength(1);
  await inspect(operator);
  expect(scripts).toHaveLength(2);
});

test.each([
  ["first", agent, { operator: 22 }],
  ["second", operator, { agent: 11 }],
])("the %s component, when it is down, gets its own diagnosis and no other's process", async (_, down, pids) => {
  const { inspect } = machineWith(pids);
  for (const component of [agent, operator]) {
    const failed = { pid: undefined, exits: 3, log: [`${down.name} has ended`] };
    expect(await inspect(component)).toMatchObject(component === down ? failed : { pid: expect.any(String), log: [] });
  }
});
