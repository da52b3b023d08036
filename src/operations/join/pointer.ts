import { durationMs } from "../../base/duration.ts";
import { BadInput } from "../../base/errors.ts";
import type { JsonObject } from "../../base/json.ts";
import { configPoolOf, type PointerOptions, pointerConfig } from "../../boot/join/pointer.ts";
import { type Subject, signToken, subjectKey } from "../../boot/join/token.ts";
import { bootOf } from "../../config/boot.ts";
import { controllersOf } from "../../config/machine.ts";
import { hostPort, splitHostPort } from "../../net/address.ts";
import { credentialsOf, type Pki } from "../../pki/pki.ts";
import { isLost, lostKeyError } from "../../pki/recover.ts";
import { tokenSigningKey } from "../../pki/token-key.ts";
import { PORTS } from "../../render/ports.ts";
import type { Session } from "../session/types.ts";

type Issuer = Pick<Session, "loaded" | "state" | "machines">;

/** A pointer config with a new token. It writes nothing, and a pool's is the same each time unless it expires. */
export function pointerFor(session: Issuer, pki: Pki, subject: Subject, options: PointerOptions = {}): JsonObject {
  const { bundle, signer } = credentialsOf(pki).authority("root");
  if (isLost(signer.key)) throw lostKeyError("a token", "root");
  const machine = session.machines.find(({ name }) => subject.kind === "machine" && name === subject.name);
  const lifetimeMs = options.lifetimeMs ?? (machine && durationMs(bootOf(session.loaded.cluster).tokenLifetime));
  const claims = {
    ...subject,
    serial: pki.tokens?.serials[subjectKey(subject)] ?? 0,
    expires: lifetimeMs === undefined ? undefined : Math.ceil((Date.now() + lifetimeMs) / 1000),
  };
  return pointerConfig({
    server: withPort(options.server ?? defaultServer(session, subject)),
    ca: bundle,
    token: signToken(claims, tokenSigningKey(signer.key)),
    subject,
    pool: machine ? configPoolOf(machine) : subject.name,
    generation: options.generation,
  });
}

/** `host:port` of the controllers' config server. */
export function joinEndpointOf({ loaded: { cluster }, machines }: Pick<Issuer, "loaded" | "machines">): string {
  const { vip, endpoint } = cluster.controlPlane;
  const host = vip ?? (endpoint && splitHostPort(endpoint).host) ?? controllersOf(machines)[0]?.address ?? "";
  return withPort(bootOf(cluster).joinEndpoint ?? host);
}

function defaultServer(session: Issuer, { kind, name }: Subject): string {
  if (kind === "pool" || session.state.record.installed) return joinEndpointOf(session);
  const { address } = bootOf(session.loaded.cluster);
  if (address) return address;
  throw new BadInput("boot.no-address", `${name} must be told where to reach \`bootkeel serve\``, {
    where: session.loaded.locate(["boot"]),
    fix: "Set boot.address to this computer's name or address on the machines' network.",
  });
}

function withPort(server: string): string {
  const { host, port = PORTS.configServer } = splitHostPort(server);
  return hostPort(host, port);
}
