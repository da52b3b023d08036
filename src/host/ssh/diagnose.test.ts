import { expect, test } from "vitest";
import { diagnose, mayPass } from "./diagnose.ts";

const endpoint = { label: "c1 (192.0.2.11)", host: "c1.example.test", pin: { file: "/nonexistent", name: "c1" } };

test.each([
  ["ssh: connect to host c1 port 22: Connection refused", "host.unreachable", true],
  ["kex_exchange_identification: read: Connection reset by peer", "host.unreachable", true],
  ["ssh: Could not resolve hostname c1: Temporary failure in name resolution", "host.unreachable", true],
  ["ssh: connect to host c1 port 22: Connection timed out", "host.unreachable", false],
  ["ssh: connect to host c1 port 22: No route to host", "host.unreachable", false],
  ["ssh: Could not resolve hostname c1: Name or service not known", "ssh.unknown-host", false],
  ["Unable to negotiate with 192.0.2.11 port 22: no matching host key type found.", "ssh.no-common-algorithm", false],
  ["Received disconnect from 192.0.2.11 port 22:2: Too many authentication failures", "ssh.login-refused", false],
])("%s is %s, and worth another try: %s", (line, code, passing) => {
  const log = `OpenSSH_9.2p1\r\ndebug1: Connection refused by an earlier address\r\n${line}\r\n`;
  expect(diagnose(endpoint, log)).toMatchObject({
    code,
    where: endpoint.label,
    evidence: expect.arrayContaining([line]),
  });
  expect(mayPass(log)).toBe(passing);
});
