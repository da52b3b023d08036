import { setImmediate } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { BootkeelError } from "../../base/errors.ts";
import { OrderLane } from "./lane.ts";
import { failureIn } from "./objects.ts";

function setUp() {
  const lane = new OrderLane(() => {});
  const order = (id: string) => ({ id, nonce: lane.report.nonce, order: "{}" });
  return { lane, order, obey: vi.fn(async () => ({ result: "1" })) };
}

test("an order is obeyed once, however often it is seen, and never again after later ones", async () => {
  const { lane, order, obey } = setUp();
  const first = order("a");
  lane.offer(first, obey);
  lane.offer(first, obey);
  await setImmediate();
  expect(lane.report).toMatchObject({ id: "a", running: false, result: "1" });
  lane.offer(order("a"), obey);
  lane.offer(order("b"), obey);
  await setImmediate();
  lane.offer(first, obey);
  expect(obey).toHaveBeenCalledTimes(2);
});

test("an order from before contact was lost, or for an earlier agent, is not obeyed", () => {
  const { lane, order, obey } = setUp();
  const late = order("a");
  lane.expire();
  lane.offer(late, obey);
  lane.offer(setUp().order("b"), obey);
  expect(obey).not.toHaveBeenCalled();
});

test("no order begins while another runs", () => {
  const { lane, order, obey } = setUp();
  lane.follow("earlier", () => new Promise(() => {}));
  lane.offer(order("a"), obey);
  expect(obey).not.toHaveBeenCalled();
});

test("a failure reaches the operator whole", async () => {
  const { lane, order } = setUp();
  const details = { evidence: ["unknown flag"], fix: "Remove it." };
  lane.offer(order("a"), () => Promise.reject(new BootkeelError("component.crashed", "it exited", details)));
  await setImmediate();
  expect(failureIn(lane.report.failure ?? "", "c1")).toMatchObject({
    code: "component.crashed",
    where: "c1",
    ...details,
  });
});
