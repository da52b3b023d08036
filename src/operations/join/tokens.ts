import { once } from "node:events";
import { connect } from "node:net";
import { BadInput, BootkeelError, messageOf } from "../../base/errors.ts";
import type { JsonObject } from "../../base/json.ts";
import { isPast } from "../../boot/join/bootstrap-config.ts";
import type { PointerOptions } from "../../boot/join/pointer.ts";
import { type Subject, subjectKey } from "../../boot/join/token.ts";
import { bootOf, joinPoolsOf } from "../../config/boot.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import { controllersOf, type Machine } from "../../config/machine.ts";
import { readHostAndPort } from "../../config/schema/addresses.ts";
import { KubeClient } from "../../kube/client.ts";
import { splitHostPort } from "../../net/address.ts";
import { credentialsOf } from "../../pki/pki.ts";
import { INVENTORY_PATH, revocationKey } from "../../render/join/names.ts";
import { pkiOf, withSession } from "../session/open.ts";
import type { CommonOptions, Session } from "../session/types.ts";
import { pointerFor } from "./pointer.ts";
import { prepareState } from "./prepare.ts";
import { openProgress } from "./progress.ts";

const CONNECT_MS = 5000;

/** A pointer config for a machine, or for a pool whose instances join by themselves. */
export function createToken(
  loaded: LoadedCluster,
  name: string,
  options: CommonOptions & PointerOptions = {},
): Promise<JsonObject> {
  return withSession(loaded, options, {}, async (session) => {
    const subject = subjectNamed(session, name);
    const server = options.server && readHostAndPort(options.server);
    if (options.server !== undefined && !server) {
      throw badToken(`--server cannot be ${JSON.stringify(options.server)}`, "Write HOST or HOST:PORT.");
    }
    const role = session.machines.find((machine) => subject.kind === "machine" && machine.name === subject.name)?.role;
    if (session.state.record.installed && role && role !== "worker") {
      throw badToken("only workers join an installed cluster with a token", `Set ${name} up with \`bootkeel apply\`.`);
    }
    await prepareState(session);
    return pointerFor(session, pkiOf(session), subject, { ...options, server });
  });
}

/** Ends every token of a machine or pool that has been issued so far. Machines that have joined stay. */
export function revokeToken(loaded: LoadedCluster, name: string, options: CommonOptions = {}): Promise<Subject> {
  return withSession(loaded, options, { state: true }, async (session) => {
    const { state, task } = session;
    const subject = subjectNamed(session, name);
    const [pki, key] = [pkiOf(session), subjectKey(subject)];
    if (!pki.tokens) throw badToken("no token has been issued", "There is nothing to revoke.");
    const serial = (pki.tokens.serials[key] ?? 0) + 1;
    const serials = { ...pki.tokens.serials, [key]: serial };
    await state.save({ pki: { ...pki, tokens: { ...pki.tokens, serials } } }, task);
    if (state.record.installed || (await hasApi(session))) await tellControllers(session, key, serial);
    return subject;
  });
}

/** The inventory is among the manifests, which a controller applies before the install has ended. */
async function hasApi({ state, machines }: Session): Promise<boolean> {
  const told = (await openProgress(state)).machines;
  return controllersOf(machines).some(({ name }) => isPast(told.get(name)?.stage ?? "ignition", "api"));
}

/** Straight to the API, since such a cluster may take no SSH, and else by way of a controller. */
async function tellControllers(session: Session, key: string, serial: number): Promise<void> {
  const { connections, task } = session;
  const patch = (client: KubeClient): Promise<unknown> =>
    client.mergePatch(INVENTORY_PATH, { data: { [revocationKey(key)]: String(serial) } });
  try {
    const direct = controllersOf(session.machines).map((controller) => directly(session, controller, patch));
    await Promise.any(direct).catch(() => connections.withApi(patch, task.signal));
  } catch (error) {
    throw new BootkeelError(
      "boot.not-revoked",
      "`serve` now refuses the token, but the control-plane nodes could not be told",
      {
        evidence: [messageOf(error)],
        fix: "Run this command again, or `bootkeel apply`, once the API answers.",
      },
    );
  }
}

/** `pool/NAME` and `machine/NAME` tell the two apart where they share a name. */
function subjectNamed({ loaded: { cluster }, machines }: Session, text: string): Subject {
  const subjects: Subject[] = [
    ...(bootOf(cluster).secrets === "server" ? machines : []).map(({ name }) => ({ kind: "machine", name }) as const),
    ...joinPoolsOf(cluster).map(({ name }) => ({ kind: "pool", name }) as const),
  ];
  const [found, twin] = subjects.filter((one) => [one.name, subjectKey(one)].includes(text.toLowerCase()));
  if (twin) throw badToken(`${text} is both a machine and a pool`, `Write machine/${text} or pool/${text}.`);
  if (found) return found;
  const names = subjects.slice(0, 20).map(({ name }) => name);
  throw badToken(
    `${text} is no machine or pool that joins with a token`,
    names.length > 0 ? `Such are ${names.join(", ")}.` : "Set boot.secrets to server, or give a pool `join`.",
  );
}

function badToken(message: string, fix: string): BootkeelError {
  return new BadInput("boot.bad-subject", message, { fix });
}

/** Runs `work` against one API server, from here and not through its machine. */
async function directly<T>(
  session: Session,
  controller: Machine,
  work: (client: KubeClient) => Promise<T>,
): Promise<T> {
  const { host, port = 443 } = splitHostPort(await session.platform.apiAddress(controller));
  const credentials = credentialsOf(pkiOf(session));
  const { cert, key } = credentials.leaf("installer");
  const client = new KubeClient({
    async dial() {
      const socket = connect({ host, port, timeout: CONNECT_MS });
      await once(
        socket.on("timeout", () => socket.destroy(new Error("no answer"))),
        "connect",
      );
      return socket.setTimeout(0);
    },
    host: controller.address,
    ca: credentials.authority("kubernetes").bundle,
    cert,
    key: key.reveal(),
  });
  return work(client).finally(() => client.close());
}
