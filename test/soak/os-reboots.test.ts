import { expect, test } from "vitest";
import { REBOOT_ANNOTATIONS } from "../../src/kube/drain/cordon.ts";
import type { Node } from "../../src/kube/types.ts";
import { eventually } from "../harness/command.ts";
import { forTest, Project } from "../harness/index.ts";

const CONTROLLERS = ["c1", "c2", "c3"];
const file = {
  machineDefaults: { os: { updates: "rolling" } },
  machines: CONTROLLERS.map((name) => ({ name, role: "control-plane" })),
};
const METRICS = `bash -c 'exec 3<> /dev/tcp/127.0.0.1/2381; printf "GET /metrics HTTP/1.0\\r\\n\\r\\n" >&3; cat <&3'`;

test("while a controller waits to reboot for its OS, apply stops no other and leaves its cordon", async () => {
  const project = forTest(new Project(file));
  await project.apply();
  const leads = async (name: string) => /^etcd_server_is_leader 1$/m.test(await project.hosts.sh(name, METRICS));
  const leader = CONTROLLERS[(await Promise.all(CONTROLLERS.map(leads))).indexOf(true)] as string;
  const node = async (): Promise<Node> => JSON.parse(await project.kubectl("get", "node", leader, "-o", "json"));
  const boot = (await node()).status?.nodeInfo?.bootID;
  await project.kubectl(
    "annotate",
    "node",
    leader,
    `${REBOOT_ANNOTATIONS.wanted}=${boot}`,
    `${REBOOT_ANNOTATIONS.ifSpared}=true`,
  );
  await eventually(
    async () => expect((await node()).metadata.annotations).toMatchObject({ [REBOOT_ANNOTATIONS.granted]: boot }),
    120,
  );
  expect(await leads(leader)).toBe(false);

  expect(await project.must("plan", "--exit-code")).toContain(`${leader}: let it reboot`);
  project.write({ ...file, components: { etcd: { flags: { "snapshot-count": "9000" } } } });
  expect(await project.bootkeel("apply", "--yes")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`OS reboot of ${leader}`),
  });
  expect((await node()).spec?.unschedulable).toBe(true);

  await project.hosts.powerOff(leader);
  await project.hosts.powerOn(leader);
  await eventually(
    async () => expect(JSON.stringify(await node())).not.toMatch(/unschedulable|bootkeel\/(reboot|cordoned)/),
    120,
  );
  for (const name of CONTROLLERS) {
    await eventually(
      async () =>
        expect(await project.hosts.sh(name, "cat /run/bootkeel/lock 2> /dev/null || :")).toMatch(/^(\w+ 0 |$)/),
      15,
    );
  }
});
