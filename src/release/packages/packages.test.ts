import { expect, test } from "vitest";
import { withPrefix } from "./conda.ts";
import { debianMirrorsAmong } from "./debian.ts";
import { versionInPin } from "./pins.ts";

test("Debian's mirrors are told apart from vendors' repositories", () => {
  const listed = [
    "https://vendor.test/apt/ stable",
    "https://database.test/repo/ bookworm",
    "http://mirror.test/debian/ bookworm-updates",
    "http://mirror.test/debian/ bookworm",
    "http://mirror.test/debian-security/ bookworm-security",
  ];
  expect(debianMirrorsAmong(listed.join("\n"))).toEqual({
    main: "http://mirror.test/debian/",
    security: "http://mirror.test/debian-security/",
  });
  expect(debianMirrorsAmong("http://mirror.test/ubuntu/ noble\nhttps://vendor.test/apt/ stable")).toBeUndefined();
});

test.each([
  ["pool/updates/main/c/containerd/containerd_1.7.24~ds1-6+deb13u2_amd64.deb sha256:0", "1.7.24"],
  ["nodejs=22.22.3=h273caaf_0 sha256:0", "22.22.3"],
])("%s is version %s", (pin, version) => {
  expect(versionInPin(pin)).toBe(version);
});

test("a build prefix is replaced without moving any other byte", () => {
  const binary = Buffer.from("a\0/long/prefix/ssl:/long/prefix/lib\0b\0/long/prefix\0");
  expect(withPrefix(binary, "/long/prefix", "/opt").toString()).toBe(
    `a\0/opt/ssl:/opt/lib${"\0".repeat(17)}b\0/opt${"\0".repeat(9)}`,
  );
});
