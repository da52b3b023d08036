import { expect, test } from "vitest";
import { enclosingSlice } from "./cgroups.ts";

test.each([
  ["0::/user.slice/user-1000.slice/session-3.scope", "user-1000.slice"],
  ["0::/user.slice/user-1000.slice/user@1000.service/app.slice/terminal.scope", "user-1000.slice"],
  ["0::/system.slice/runner.service", "system.slice"],
  ["0::/init.scope", "system.slice"],
])("hosts started from %s stay in %s, a slice of the system's manager", (cgroups, slice) => {
  expect(enclosingSlice(`${cgroups}\n`)).toBe(slice);
});
