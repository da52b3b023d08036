import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmodSync, copyFileSync, createReadStream, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { PassThrough, Readable } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { sha256 } from "../../src/base/digest.ts";
import type { BootkeelError } from "../../src/base/errors.ts";
import { findProgram } from "../../src/base/find-program.ts";
import { quoteAll } from "../../src/base/shell.ts";
import type { SshSettings } from "../../src/config/cluster.ts";
import { declaredMachines } from "../../src/config/expand.ts";
import { clusterFromObject } from "../../src/config/load.ts";
import { readUserValues } from "../../src/config/values.ts";
import { runChecked } from "../../src/host/checked.ts";
import type { Host } from "../../src/host/host.ts";
import { fingerprint } from "../../src/host/ssh/known-hosts.ts";
import { platformFor } from "../../src/platforms/registry.ts";
import { ensureKey } from "../../src/platforms/sandbox/disk.ts";
import { installMissing } from "../harness/global-setup.ts";
import { Command, eventually, PlainHosts, scratchDirectory } from "../harness/index.ts";
import { addUserScript } from "../harness/plain-hosts.ts";
import { bundle } from "../harness/scratch.ts";

const SUDO_PASSWORD = `it's a "secret" $HOME \\n`;
const NAMES = ["a", "b"];
const driver = bundle("test/harness/platform-driver.ts", join(scratchDirectory("driver"), "driver.mjs"));

let hosts: PlainHosts;
let adminKey: string;
let directory: string;
let users = 0;
const opened: Host[] = [];

beforeAll(async () => {
  hosts = await PlainHosts.create([...NAMES, "bastion"]);
  adminKey = await ensureKey(hosts.identityFile);
});
afterAll(() => hosts?.destroy());
beforeEach(() => {
  directory = scratchDirectory("ssh case %h");
  vi.stubEnv("SSH_AUTH_SOCK", undefined);
  writeConfig("");
});
afterEach(async () => {
  await Promise.all(opened.splice(0).map((host) => host.close()));
  vi.unstubAllEnvs();
});

const path = (name: string): string => join(directory, name);
const keygen = (...args: string[]): string => execFileSync("ssh-keygen", ["-q", ...args], { encoding: "utf8" });
const hostKey = async (name: string): Promise<string> =>
  (await hosts.sh(name, "cat /etc/ssh/ssh_host_ed25519_key.pub")).trim();
const logins = async (name: string): Promise<number> =>
  Number(await hosts.sh(name, "journalctl --sync; journalctl -u ssh | grep -c Accepted || true"));

/** The user's ssh_config, which keeps the tests away from the real one's keys and known hosts. */
function writeConfig(lines: string): void {
  const own = path("user_known_hosts").replaceAll("%", "%%");
  writeFileSync(path("config"), `${lines}\nHost *\nUserKnownHostsFile "${own}"\nIdentityFile /nonexistent\n`);
}

function clusterFile(ssh: SshSettings, names: readonly string[]): object {
  const direct = (name: string): SshSettings => ({ host: "127.0.0.1", port: hosts.sshPort(name) });
  return {
    apiVersion: "bootkeel/v1",
    kind: "Cluster",
    name: "test",
    platform: { type: "ssh", ssh: { user: "admin", identityFile: hosts.identityFile, configFile: "config" } },
    machines: names.map((name, index) => ({
      ...hosts.machine(name, index === 0 ? "control-plane" : "worker"),
      ssh: { ...(ssh.jump || ssh.host ? {} : direct(name)), ...ssh },
    })),
  };
}

/** As the ssh platform reaches a machine of a cluster file. */
function connect(ssh: SshSettings = {}, name = "a"): Host {
  const file = JSON.parse(JSON.stringify(clusterFile(ssh, [name])));
  for (const key of ["user", "identityFile"] as const) if (key in ssh) delete file.platform.ssh[key];
  const loaded = clusterFromObject(file, directory);
  const context = { loaded, values: readUserValues(loaded), clusterId: "id", stateDirectory: path("state") };
  const platform = platformFor({ ...context, origin: "packages" });
  opened.push(...platform.place(declaredMachines(loaded.cluster), []).map((machine) => platform.connect(machine)));
  return opened.at(-1) as Host;
}

async function failure(host: Host): Promise<BootkeelError> {
  const error = await host.run("true").then(
    () => new Error("the script ran"),
    (thrown: unknown) => thrown,
  );
  expect(error).toMatchObject({ name: "BootkeelError", fix: expect.any(String) });
  return error as BootkeelError;
}

async function expectRoot(host: Host): Promise<void> {
  expect(await host.run("id -u")).toEqual({ code: 0, stdout: "0\n", stderr: "" });
}

/** A new user on every host. `sudoers` follows the user's name there. */
async function addUser({ key = adminKey, sudoers = "ALL=(ALL) NOPASSWD: ALL", shell = "/bin/bash" }): Promise<string> {
  const user = `user${++users}`;
  const script = `${addUserScript(user, key, shell)}\n${sudoers && `echo '${user} ${sudoers}' >/etc/sudoers.d/${user}`}`;
  await Promise.all(hosts.names.map((name) => hosts.sh(name, script)));
  return user;
}

/** Changes a host's sshd for the rest of the test. */
async function configureSshd(name: string, settings: string): Promise<void> {
  const [file, restart] = ["/etc/ssh/sshd_config.d/00-test.conf", "systemctl reset-failed ssh; systemctl restart ssh"];
  onTestFinished(async () => void (await hosts.sh(name, `rm -f ${file}; ${restart}`)));
  await hosts.sh(name, `cat >${file}; ${restart}`, settings);
}

async function startAgent(...keys: string[]): Promise<void> {
  const socket = join(scratchDirectory("agent"), "socket");
  const agent = new Command(["ssh-agent", "-D", "-a", socket]);
  onTestFinished(async () => void (await agent.kill()));
  await agent.prints(/SSH_AUTH_SOCK/);
  vi.stubEnv("SSH_AUTH_SOCK", socket);
  for (const key of keys) await new Command(["ssh-add", key]).succeeds();
}

function lockedCopyOfKey(): string {
  copyFileSync(hosts.identityFile, path("locked"));
  keygen("-p", "-a", "1", "-N", "open sesame", "-f", path("locked"));
  return path("locked");
}

function driverCommand(ssh: SshSettings, script: string): string[] {
  writeFileSync(path("cluster.yaml"), JSON.stringify(clusterFile(ssh, NAMES)));
  return [process.execPath, driver, path("cluster.yaml"), "id", script];
}

function onTerminal(command: readonly string[]): Command {
  return new Command(["script", "--quiet", "--return", "--command", quoteAll(command), "/dev/null"], { stdin: null });
}

describe("scripts", () => {
  test("run as root, with their own input, outputs and exit status", async () => {
    const host = connect();
    const result = await host.run("id -un; cat; printf oops >&2; exit 255", { stdin: "ünï\ncode" });
    expect(result).toEqual({ code: 255, stdout: "root\nünï\ncode", stderr: "oops" });
    expect((await host.run("if then")).code).toBe(2);
    expect((await host.run("exit 3", { stdin: Buffer.alloc(8 << 20) })).code).toBe(3);
  });

  test("are in no process's arguments and not in sudo's log", async () => {
    const secret = randomBytes(8).toString("hex");
    const { stdout } = await connect().run(`: ${secret}; ps axww; journalctl --sync; journalctl -t sudo; echo end`);
    expect(stdout).toMatch(/COMMAND=.*end\n$/s);
    expect(stdout).not.toContain(secret);
  });

  test("carry 100 MB up and binary data down unchanged", async () => {
    const [host, bytes, sink] = [connect(), randomBytes(100 << 20), new PassThrough()];
    const stdin = (): Readable => Readable.from([bytes]);
    expect((await host.run("tee /var/tmp/blob | sha256sum", { stdin })).stdout).toContain(sha256(bytes));
    const [received] = await Promise.all([
      buffer(sink),
      host.run("head -c 5000000 /var/tmp/blob; rm /var/tmp/blob", { stdout: sink }),
    ]);
    expect(received.equals(bytes.subarray(0, 5_000_000))).toBe(true);
  });

  test("fail with their input's own error, and stop when aborted", async () => {
    const host = connect();
    await expect(host.run("cat", { stdin: () => createReadStream(path("absent")) })).rejects.toThrow("ENOENT");
    const [stop, sink] = [new AbortController(), new PassThrough()];
    const running = host.run("echo begun; sleep 600", { signal: stop.signal, stdout: sink });
    await once(sink, "data");
    stop.abort(new Error("enough"));
    await expect(running).rejects.toThrow("enough");
    await expectRoot(host);
  });

  test.each([10, 2])("share one login, 30 at once, on a server that allows %i sessions", async (sessions) => {
    await configureSshd("a", `MaxSessions ${sessions}`);
    const [host, before] = [connect(), await logins("a")];
    const numbers = Array.from({ length: 30 }, (_, n) => `${n}\n`);
    const results = await Promise.all(numbers.map((n) => host.run(`sleep 0.1; echo ${n}`)));
    expect(results.map(({ stdout }) => stdout)).toEqual(numbers);
    expect(await logins("a")).toBe(before + 1);
  });

  test.each(["/bin/bash", "/bin/dash", "/usr/local/bin/tcsh"])("see no banner or noise of %s", async (shell) => {
    expect(installMissing("tcsh")).toBe(true);
    const stdin = readFileSync(String(findProgram("tcsh")));
    await runChecked(connect(), "cd /usr/local/bin; cat >tcsh; chmod +x tcsh", "copy tcsh", { stdin });
    const user = await addUser({ shell });
    const noise = "echo Welcome; sh -c 'printf warning >&2'";
    for (const file of [".bashrc", ".cshrc", ".ssh/rc"])
      await hosts.writeFile("a", `/home/${user}/${file}`, `${noise}\n`);
    await configureSshd("a", "Banner /etc/os-release");
    await expectRoot(connect({ user }));
  });

  test("need neither /tmp nor /var/tmp, and tell a full disk from a read-only one", async () => {
    await hosts.sh("b", "mount -t tmpfs -o noexec,size=4k none /tmp; mount -t tmpfs -o noexec,ro none /var/tmp");
    onTestFinished(async () => void (await hosts.sh("b", "umount /tmp /var/tmp")));
    const host = connect({}, "b");
    const codeOf = (script: string): Promise<unknown> => runChecked(host, script, "write").catch((error) => error.code);
    expect(await codeOf("head -c 9999 /dev/zero >/tmp/x")).toBe("host.disk-full");
    expect(await codeOf("touch /var/tmp/x")).toBe("host.read-only");
    expect(await codeOf("false")).toBe("host.command-failed");
    await expectRoot(host);
  });
});

describe("logging in", () => {
  test("follows the user's ssh_config, whatever it says of masters, terminals and commands", async () => {
    writeConfig(`Host alias\nHostName 127.0.0.1\nPort ${hosts.sshPort("a")}\nUser admin\nIdentityFile ${hosts.identityFile}
      ControlMaster auto\nControlPersist yes\nControlPath /nonexistent/%C\nRequestTTY force\nRemoteCommand tmux\nLogLevel QUIET`);
    await expectRoot(connect({ host: "alias", user: undefined, identityFile: undefined }));
  });

  test("uses the agent's keys, but the named key first, and survives a dead agent", async () => {
    await configureSshd("a", "MaxAuthTries 2");
    await startAgent(hosts.identityFile);
    await expectRoot(connect({ identityFile: undefined }));
    const unrelated = ["one", "two", "three"].map(path);
    await Promise.all(unrelated.map(ensureKey));
    await startAgent(...unrelated);
    await expectRoot(connect());
    vi.stubEnv("SSH_AUTH_SOCK", path("dead"));
    await expectRoot(connect());
  });

  test("uses a user certificate", async () => {
    const key = join(scratchDirectory("certificate"), "key");
    await ensureKey(key);
    await hosts.writeFile("a", "/etc/ssh/user_ca", await ensureKey(path("ca")));
    keygen("-s", path("ca"), "-I", "test", "-n", "admin", `${key}.pub`);
    await configureSshd("a", "TrustedUserCAKeys /etc/ssh/user_ca");
    await expectRoot(connect({ identityFile: key }));
  });

  test("tries a wrong key once, and names it and the user", async () => {
    const key = await ensureKey(path("wrong"));
    // Not by unit: journald cannot tell that of a process which has already ended.
    const attempts = (): Promise<string> =>
      hosts.sh("a", "journalctl --sync; journalctl -t sshd -t sshd-session | grep -c 'authenticating user' || true");
    const before = Number(await attempts());
    const error = await failure(connect({ identityFile: path("wrong") }));
    expect(error).toMatchObject({ code: "ssh.login-refused", where: "a (172.31.0.11)" });
    expect(error.message).toContain("admin");
    expect(error.evidence[0]).toContain(fingerprint(key));
    await eventually(async () => expect(Number(await attempts())).toBe(before + 1), 10);
  });

  test("tells a missing key, an exposed key and a broken ssh_config apart", async () => {
    expect((await failure(connect({ identityFile: "absent" }))).code).toBe("ssh.key-missing");
    copyFileSync(hosts.identityFile, path("exposed"));
    chmodSync(path("exposed"), 0o644);
    expect((await failure(connect({ identityFile: "exposed" }))).code).toBe("ssh.key-exposed");
    writeConfig("NoSuchOption yes");
    expect((await failure(connect())).code).toBe("ssh.bad-config");
  });

  test("stops at a passphrase with no terminal, unless the agent has the key", async () => {
    const identityFile = lockedCopyOfKey();
    expect(await failure(connect({ identityFile }))).toMatchObject({ code: "ssh.key-locked" });
    await startAgent(hosts.identityFile);
    await expectRoot(connect({ identityFile }));
  });

  test("does not blame a passphrase that the server would not have wanted", async () => {
    keygen("-t", "ed25519", "-a", "1", "-N", "open sesame", "-f", path("other"));
    expect((await failure(connect({ identityFile: "other" }))).code).toBe("ssh.login-refused");
  });

  test("asks for a passphrase once for all machines, on a terminal", async () => {
    const command = onTerminal(driverCommand({ identityFile: lockedCopyOfKey() }, "hostname"));
    await command.prints(/Enter passphrase/);
    command.child.stdin.write("open sesame\n");
    const output = await command.succeeds();
    expect(output).toContain('["a","b"]');
    expect(output.match(/Enter passphrase/g)).toHaveLength(1);
  });

  test("lets ssh ask for a login password, on a terminal", async () => {
    const user = await addUser({ key: "" });
    for (const name of NAMES) {
      await hosts.sh(name, `echo ${user}:letmein | chpasswd`);
      await configureSshd(name, "PasswordAuthentication yes");
    }
    const command = onTerminal(driverCommand({ user }, "hostname"));
    for (const asked of [/password:/, /password:.*password:/s]) {
      await command.prints(asked);
      command.child.stdin.write("letmein\n");
    }
    expect(await command.succeeds()).toContain('["a","b"]');
  });
});

describe("sudo", () => {
  const sudoPassword = { env: "TEST_SUDO_PASSWORD" };

  async function userWithPassword(): Promise<string> {
    const user = await addUser({ sudoers: "ALL=(ALL) ALL" });
    await hosts.sh("a", "chpasswd", `${user}:${SUDO_PASSWORD}\n`);
    return user;
  }

  test("takes a password on standard input, which never reaches the script", async () => {
    vi.stubEnv(sudoPassword.env, SUDO_PASSWORD);
    for (const user of [await userWithPassword(), "admin"]) {
      const { stdout } = await connect({ user, sudoPassword }).run("id -u; cat; ps axww", { stdin: "input\n" });
      expect(stdout).toMatch(/^0\ninput\n/);
      expect(stdout).not.toContain("secret");
    }
  });

  test("tries a wrong password once, however many scripts wait", async () => {
    vi.stubEnv(sudoPassword.env, "wrong");
    const user = await userWithPassword();
    const host = connect({ user, sudoPassword });
    const errors = [...(await Promise.all([1, 2, 3].map(() => failure(host)))), await failure(host)];
    expect(new Set(errors.map(({ code }) => code))).toEqual(new Set(["ssh.sudo-wrong-password"]));
    const log = await hosts.sh("a", `journalctl --sync; journalctl -t sudo | grep '${user} : .*incorrect'`);
    expect(log.match(/\d+ incorrect password attempts?/g)).toEqual(["1 incorrect password attempt"]);
  });

  test("says what stands between the user and root", async () => {
    const codeOf = async (user: string, ssh: SshSettings = {}): Promise<string> =>
      (await failure(connect({ user, ...ssh }))).code;
    expect(await codeOf(await userWithPassword())).toBe("ssh.sudo-needs-password");
    expect(await codeOf(await addUser({ shell: "/usr/sbin/nologin" }))).toBe("ssh.no-shell");

    const stranger = await addUser({ sudoers: "" });
    await hosts.sh("a", `echo ${stranger}:right | chpasswd`);
    vi.stubEnv(sudoPassword.env, "right");
    expect(await codeOf(stranger, { sudoPassword })).toBe("ssh.sudo-denied");

    const oldFashioned = await addUser({});
    await hosts.sh("a", `echo 'Defaults:${oldFashioned} requiretty' >>/etc/sudoers.d/${oldFashioned}`);
    expect(await codeOf(oldFashioned)).toBe("ssh.sudo-needs-terminal");

    await hosts.sh("a", "mv /usr/bin/sudo /root/");
    onTestFinished(async () => void (await hosts.sh("a", "mv /root/sudo /usr/bin/")));
    expect(await codeOf("admin")).toBe("ssh.sudo-missing");
  });
});

describe("host keys", () => {
  const pins = (): string => readFileSync(path("state/known_hosts"), "utf8");

  async function replaceHostKey(): Promise<string> {
    await hosts.sh("a", "rm -f /etc/ssh/new_key*; ssh-keygen -q -t ed25519 -N '' -C '' -f /etc/ssh/new_key");
    await hosts.sh("a", "cd /etc/ssh; for end in '' .pub; do mv new_key$end ssh_host_ed25519_key$end; done");
    await configureSshd("a", "");
    return hostKey("a");
  }

  test("a changed key stops with both fingerprints, and the fix trusts that one machine again", async () => {
    await Promise.all(NAMES.map((name) => expectRoot(connect({}, name))));
    const [old, other] = [await hostKey("a"), await hostKey("b")];
    expect(pins()).toBe(`a ${old}\nb ${other}\n`);
    expect(existsSync(path("user_known_hosts"))).toBe(false);

    const fresh = await replaceHostKey();
    const error = await failure(connect());
    expect(error.code).toBe("ssh.host-key-changed");
    expect(error.evidence).toEqual([old, fresh].map((key) => expect.stringContaining(fingerprint(key))));
    await new Command(["sh", "-c", String(error.fix?.split("with: ")[1])]).succeeds();
    await expectRoot(connect());
    expect(pins()).toBe(`a ${fresh}\nb ${other}\n`);
  });

  test("first contact respects the user's known_hosts, hashed or not", async () => {
    const know = (key: string): void =>
      writeFileSync(path("user_known_hosts"), `[127.0.0.1]:${hosts.sshPort("a")} ${key}\n`);
    know(await hostKey("b"));
    expect(await failure(connect())).toMatchObject({
      code: "ssh.host-key-changed",
      fix: expect.stringContaining("user_known_hosts"),
    });
    know(await hostKey("a"));
    keygen("-H", "-f", path("user_known_hosts"));
    writeConfig("StrictHostKeyChecking yes");
    await expectRoot(connect());
    expect(pins()).toBe(`a ${await hostKey("a")}\n`);
    expect((await failure(connect({}, "b"))).code).toBe("ssh.host-key-untrusted");
  });

  test("a server's other key types are no mismatch", async () => {
    const ecdsa = await hosts.sh("a", "cd /etc/ssh; ssh-keygen -q -t ecdsa -N '' -C '' -f ecdsa; cat ecdsa.pub");
    await configureSshd("a", "HostKey /etc/ssh/ecdsa");
    writeFileSync(path("user_known_hosts"), `[127.0.0.1]:${hosts.sshPort("a")} ${ecdsa}`);
    await expectRoot(connect());
    rmSync(path("user_known_hosts"));
    await expectRoot(connect());
    expect(pins()).toBe(`a ${ecdsa.trim()}\n`);
  });

  test("a host certificate of the user's authority is trusted each time", async () => {
    writeFileSync(path("user_known_hosts"), `@cert-authority * ${await ensureKey(path("ca"))}\n`);
    writeFileSync(path("host.pub"), await hostKey("a"));
    keygen("-s", path("ca"), "-h", "-I", "a", "-n", "127.0.0.1", path("host.pub"));
    await hosts.writeFile("a", "/etc/ssh/host-cert.pub", readFileSync(path("host-cert.pub"), "utf8"));
    await configureSshd("a", "HostCertificate /etc/ssh/host-cert.pub");
    writeConfig("StrictHostKeyChecking yes");
    await expectRoot(connect());
    await expectRoot(connect());
  });
});

describe("a jump host", () => {
  async function jumpWithOwnIdentity(): Promise<{ host: string; port: number; user: string; identityFile: string }> {
    const identityFile = join(scratchDirectory("hop"), "key");
    const user = await addUser({ key: await ensureKey(identityFile), sudoers: "" });
    return { host: "127.0.0.1", port: hosts.sshPort("bastion"), user, identityFile };
  }

  test("has its own user and key, one login for all machines, and a pin apart from theirs", async () => {
    const jump = await jumpWithOwnIdentity();
    await configureSshd("bastion", "MaxAuthTries 1\nMaxStartups 1");
    const before = await logins("bastion");
    const names = await Promise.all(NAMES.map((name) => runChecked(connect({ jump }, name), "hostname", "ask")));
    expect(names).toEqual(["a\n", "b\n"]);
    expect(await logins("bastion")).toBe(before + 1);
    expect(readFileSync(path("state/known_hosts"), "utf8").match(/^\S+/gm)).toEqual([
      ...NAMES,
      `jump/127.0.0.1/${jump.port}`,
    ]);
  });

  test("can be a name in ssh_config, or its ProxyJump", async () => {
    const { port, user, identityFile } = await jumpWithOwnIdentity();
    const gate = `Host gate\nHostName 127.0.0.1\nPort ${port}\nUser ${user}\nIdentityFile ${identityFile}`;
    writeConfig(gate);
    await expectRoot(connect({ jump: "gate" }));

    // ssh hands its -F to the jump's ssh through a shell, unquoted.
    directory = scratchDirectory("proxy");
    writeConfig(`${gate}\nHost 172.31.*\nProxyJump gate`);
    writeFileSync(path("user_known_hosts"), `[127.0.0.1]:${port} ${await hostKey("bastion")}\n`);
    await expectRoot(connect({ host: hosts.address("b") }, "b"));
    expect(readFileSync(path("state/known_hosts"), "utf8")).toBe(`b ${await hostKey("b")}\n`);
  });

  test("is blamed for its own faults, and not for a machine's", async () => {
    const jump = await jumpWithOwnIdentity();
    expect(await failure(connect({ jump: { ...jump, user: "nobody-here" } }))).toMatchObject({
      code: "ssh.login-refused",
      where: "jump host 127.0.0.1",
    });
    const error = await failure(connect({ jump, host: "172.31.0.99" }));
    expect(error).toMatchObject({ code: "host.unreachable", where: "a (172.31.0.11)" });
    expect(error.evidence.join()).toContain("No route to host");
    await Promise.all(opened.map((host) => host.close()));
    await configureSshd("bastion", "AllowTcpForwarding no");
    expect((await failure(connect({ jump }))).code).toBe("ssh.jump-forbidden");
  });
});

describe("the connection", () => {
  test.each(["yes", "no"])("dials from the machine with AllowTcpForwarding %s", async (allowed) => {
    await configureSshd("a", `AllowTcpForwarding ${allowed}`);
    await hosts.sh("a", "systemd-run --collect --unit echo socat TCP6-LISTEN:7,fork,reuseaddr 'EXEC:head -c 1000000'");
    onTestFinished(async () => void (await hosts.sh("a", "systemctl stop echo")));
    await eventually(() => hosts.sh("a", "ss -ltn | grep ':7 '"));
    const host = connect();
    for (const address of ["127.0.0.1", "::1"]) {
      const [stream, sent] = [await host.dial(address, 7), randomBytes(500_000).toString("hex")];
      stream.write(sent);
      expect(sha256(await text(stream))).toBe(sha256(sent));
    }
    const [error] = await once(await host.dial("127.0.0.1", 9), "error");
    expect(error).toMatchObject({ code: "host.dial-failed", evidence: [expect.stringContaining("refused")] });
  });

  test("gives up a login in progress when it is closed", async () => {
    const mute = createServer().listen(0, "127.0.0.1");
    await once(mute, "listening");
    onTestFinished(() => void mute.close());
    writeConfig("ConnectTimeout 3600");
    const host = connect({ host: "127.0.0.1", port: (mute.address() as AddressInfo).port });
    const failing = failure(host);
    await once(mute, "connection");
    await host.close();
    expect((await failing).message).toContain("closed while it opened");
  });

  test("waits out an sshd that is restarting", async () => {
    await hosts.sh("a", "systemctl stop ssh; systemd-run --collect sh -c 'sleep 0.3; systemctl start ssh'");
    await expectRoot(connect());
  });

  test("finds a machine unreachable while it is off, and opens again when it is back", async () => {
    const host = connect({}, "b");
    await expectRoot(host);
    await hosts.powerOff("b");
    expect((await failure(host)).code).toBe("host.unreachable");
    await hosts.powerOn("b");
    await expectRoot(host);
  });

  test("notices a machine that falls silent in the middle of a script", async () => {
    onTestFinished(async () => void (await hosts.sh("b", "nft delete table inet silence")));
    const silence = "nft 'table inet silence { chain in { type filter hook input priority 0; policy drop; }; }'";
    await expect(connect({}, "b").run(`${silence}; sleep 600`)).rejects.toMatchObject({ code: "host.unreachable" });
  });

  test("ends, and leaves no socket, when Bootkeel is killed", async () => {
    const temporary = scratchDirectory("t");
    const command = new Command(driverCommand({}, "sleep 601"), { env: { ...process.env, TMPDIR: temporary } });
    const ssh = (): string => execFileSync("ps", ["axww"], { encoding: "utf8" }).match(`.*${temporary}/.*`)?.[0] ?? "";
    await eventually(() => hosts.sh("b", "pgrep -x -f 'sleep 601'"));
    expect(ssh()).not.toBe("");
    await command.kill();
    await eventually(() => expect([ssh(), execFileSync("ls", [temporary]).length]).toEqual(["", 0]), 10);
  });
});
