import { expect, test } from "vitest";
import { requireInotify } from "./inotify.ts";

const [CONTROLLER, WORKER] = [{ role: "control-plane" }, { role: "worker" }] as const;
const EXAMPLE = [CONTROLLER, CONTROLLER, CONTROLLER, WORKER, WORKER];

test("Linux's default limit holds a controller and two workers", () => {
  expect(() => requireInotify("128\n", [CONTROLLER, WORKER, WORKER], "here")).not.toThrow();
});

test("five machines are refused under the default limit, with a setting that is enough", () => {
  const fix = expect.stringContaining("sudo sysctl fs.inotify.max_user_instances=8192");
  expect(() => requireInotify("128\n", EXAMPLE, "here")).toThrow(
    expect.objectContaining({ code: "platform.inotify-limit", fix }),
  );
  expect(() => requireInotify("8192\n", EXAMPLE, "here")).not.toThrow();
});
