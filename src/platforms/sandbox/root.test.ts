import { expect, test } from "vitest";
import { mountsUnder } from "./root.ts";

test("mounts in a folder are found by their real names, and a neighbour's are not", () => {
  const points = ["/", "/my\\040data", "/my\\040data/a\\134b", "/my\\040data2"];
  const mountInfo = points.map((point, id) => `${id} 1 8:1 / ${point} rw - ext4 /dev/sda1 rw\n`).join("");
  expect(mountsUnder("/my data", mountInfo)).toEqual(["/my data", "/my data/a\\b"]);
});
