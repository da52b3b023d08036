import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, describe, expect, test } from "vitest";
import { forSuite, Project } from "../harness/index.ts";

const CONTROLLERS = ["c1", "c2", "c3"];
const machines = CONTROLLERS.map((name) => ({ name, role: "control-plane" }));
/** How long etcd leaves a write unanswered that a change of leader has dropped. */
const REQUEST_TIMEOUT_MS = 7000;

describe("a controller that leads etcd passes that on, and serves until dropped writes have been retried", () => {
  const project = forSuite(new Project({ machines }));
  beforeAll(() => project.apply());

  /** When the machine's member last logged that it began to pass on the lead. */
  async function stepDownOn(name: string): Promise<number | undefined> {
    const { stdout } = await project.hosts.exec(
      name,
      "grep -h 'leadership transfer starting' /var/log/pods/kube-system_etcd-*/etcd/*.log | tail -n 1",
    );
    return stdout ? Date.parse(stdout.split(" ")[0] ?? "") : undefined;
  }

  async function leader(): Promise<string> {
    const metrics = `bash -c 'exec 3<> /dev/tcp/127.0.0.1/2381; printf "GET /metrics HTTP/1.0\\r\\n\\r\\n" >&3; cat <&3'`;
    for (const name of CONTROLLERS) {
      if (/^etcd_server_is_leader 1$/m.test(await project.hosts.sh(name, metrics))) return name;
    }
    throw new Error("no member leads");
  }

  async function expectServesAfterStepDown(name: string, command: () => Promise<unknown>): Promise<void> {
    const began = Date.now();
    const pid = (await project.hosts.sh(name, "grep -lx kube-apiserver /proc/[0-9]*/comm 2> /dev/null || :")).trim();
    const running = command();
    let ended = false;
    void running.finally(() => (ended = true)).catch(() => {});
    const serves = (): Promise<boolean> =>
      project.hosts.exec(name, `test -e ${pid}`).then(
        ({ code }) => code === 0,
        () => false,
      );
    let steppedDown = 0;
    while (!ended && (await serves())) {
      steppedDown = (await stepDownOn(name).catch(() => undefined)) ?? steppedDown;
      await sleep(300);
    }
    const stopped = Date.now();
    await running;
    expect(steppedDown, "it still led when its API server stopped").toBeGreaterThan(began);
    expect(stopped - steppedDown).toBeGreaterThanOrEqual(REQUEST_TIMEOUT_MS);
  }

  test("before etcd is restarted", async () => {
    project.write({ machines, components: { etcd: { flags: { "snapshot-count": "9000" } } } });
    await expectServesAfterStepDown(await leader(), () => project.apply());
  });

  test("before it is rebooted", async () => {
    const name = await leader();
    await project.hosts.sh(name, "touch /run/reboot-required");
    await expectServesAfterStepDown(name, () => project.must("reboot", "--yes", "--if-required"));
  });

  test("before it is removed", async () => {
    const name = await leader();
    await expectServesAfterStepDown(name, () => project.must("machine", "remove", name, "--yes"));
  });
});
