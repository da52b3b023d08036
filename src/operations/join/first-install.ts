import { parseStageReport, type StageReport, stageText } from "../../boot/join/bootstrap-config.ts";
import { firstStage, runtimeOf } from "../../boot/join/first-stage.ts";
import { Refusal } from "../../boot/join/http.ts";
import { configPoolOf, pointerConfig } from "../../boot/join/pointer.ts";
import { type Caller, type ConfigSource, joinedAlready } from "../../boot/join/routes.ts";
import { signForMember } from "../../boot/join/signer.ts";
import type { Subject } from "../../boot/join/token.ts";
import { joinPoolsOf } from "../../config/boot.ts";
import { controllersOf, etcdMachinesOf, type Machine } from "../../config/machine.ts";
import { installedOf } from "../../engine/operator/updates.ts";
import { hostPort } from "../../net/address.ts";
import { machineLifetimeMs } from "../../pki/lifetimes.ts";
import { credentialsOf } from "../../pki/pki.ts";
import type { Blob } from "../../release/release.ts";
import { MEMBER_PAIRS } from "../../render/paths.ts";
import { PORTS } from "../../render/ports.ts";
import { pkiOf } from "../session/open.ts";
import type { Session } from "../session/types.ts";
import { joinEndpointOf } from "./pointer.ts";
import type { Progress } from "./progress.ts";
import { servedConfigsOf } from "./served-configs.ts";

const MTU = { least: 576, most: 65_536 };

/** What lasts as long as `serve` does, while the state under it changes. */
export interface Serving {
  readonly progress: Progress;
  /** By digest. A machine that is still fetching when the install ends is let finish. */
  readonly blobs: Map<string, Blob | Buffer>;
  current(): Promise<ConfigSource>;
}

/** The config server of a first install, for the state as it is now. Afterwards it sends workers to the controllers. */
export async function firstInstallSource(session: Session, serving: Serving): Promise<ConfigSource> {
  const { loaded, state, machines, task } = session;
  const { cluster } = loaded;
  const { progress, blobs } = serving;
  const pki = pkiOf(session);
  const ca = credentialsOf(pki).authority("root").bundle;
  const offers = state.record.installed ? undefined : await servedConfigsOf(session, pki);
  for (const blob of offers?.blobs.values() ?? []) blobs.set(blob.sha256, blob);
  for (const [digest, bytes] of offers?.bulk ?? []) blobs.set(digest, bytes);

  const named = new Map(machines.map((machine) => [machine.name, machine]));
  const machineOf = ({ kind, name }: Subject): Machine | undefined =>
    kind === "machine" ? named.get(name) : undefined;
  const offerFor = ({ kind, name }: Subject) => (kind === "machine" ? offers?.byMachine.get(name) : undefined);
  const isDone = ({ name }: { readonly name: string }): boolean => progress.machines.get(name)?.stage === "done";
  const members = etcdMachinesOf(cluster, machines);
  const controllers = controllersOf(machines).map(({ address }) => hostPort(address, PORTS.configServer));

  function admit(subject: Subject): string {
    const machine = machineOf(subject);
    if (subject.kind === "pool" && joinPoolsOf(cluster).some(({ name }) => name === subject.name)) return subject.name;
    if (!machine) throw new Refusal(503, `the cluster file had no ${subject.name} when \`serve\` started`);
    if (isDone(machine)) throw joinedAlready(machine.name);
    if (offers || machine.role === "worker") return configPoolOf(machine);
    throw new Refusal(403, `the cluster is installed, so only \`bootkeel apply\` sets up ${machine.name}`);
  }

  async function note(name: string, report: StageReport): Promise<void> {
    const before = progress.machines.get(name);
    const signerRan = members.some((member) => !progress.machines.get(member.name)?.sawEtcd);
    const saved = progress.note(name, report);
    if (report.failed) task.emit({ type: "warning", message: `${name}: ${stageText(report)}` });
    else if (before?.stage !== report.stage) task.emit({ type: "notice", message: `${name}: ${stageText(report)}` });
    if (signerRan && members.every((member) => progress.machines.get(member.name)?.sawEtcd)) {
      task.emit({ type: "notice", message: "etcd is healthy, and its signer has stopped." });
    }
    await saved;
  }

  async function report({ claims }: Caller, body: string): Promise<object> {
    const said = parseStageReport(body);
    if (!said) throw new Refusal(400, "that is not a stage");
    if (claims.kind === "machine") await note(claims.name, said);
    if (said.stage === "done") await finishInstall();
    return {};
  }

  let finishing: Promise<void> | undefined;
  async function finishInstall(): Promise<void> {
    if (!offers || !machines.every((machine) => machine.role === "worker" || isDone(machine))) return;
    const installed = installedOf(offers.input.release);
    finishing ??= state.save({ record: { ...state.record, installed } }).then(() => {
      const message = `The control plane is up. It serves new workers at ${joinEndpointOf(session)}, without \`serve\`.`;
      task.emit({ type: "notice", message });
    });
    await finishing;
  }

  let measuring: Promise<void> | undefined;
  /** `apply` would observe these on the machines. Here the first controller or etcd member to ask tells them. */
  async function takeFacts({ query }: Caller, { role }: Machine): Promise<void> {
    const linkMtu = Number(query.get("mtu"));
    if (role === "worker") throw new Refusal(503, "no control-plane node has started yet");
    if (!Number.isInteger(linkMtu) || linkMtu < MTU.least || linkMtu > MTU.most)
      throw new Refusal(400, "mtu is no MTU");
    const sharesKernel = query.get("sharesKernel") === "true";
    measuring ??= state.save({ record: { ...state.record, linkMtu, sharesKernel } });
    await measuring;
  }

  const signs =
    (leaf: string) =>
    async ({ claims }: Caller, body: string) => {
      const { name } = claims;
      if (!members.some((member) => member === machineOf(claims))) throw new Refusal(403, `${name} is no etcd member`);
      const declared = pki.leaves[`${leaf}/${name}`]?.request;
      if (!declared || progress.machines.get(name)?.sawEtcd) {
        throw new Refusal(410, `etcd is healthy on ${name}, and the signer has stopped`);
      }
      const lifetimeMs = machineLifetimeMs(cluster.security);
      const signer = pki.authorities.etcd.current;
      return { certificate: signForMember(body, { signer, declared, lifetimeMs, now: new Date() }) };
    };

  // An earlier `serve` may have ended between the last report and this.
  await finishInstall();
  return {
    tokens: pki.tokens ?? { publicKey: "", serials: {} },
    admit,
    async ignition(caller) {
      const { claims, token, query } = caller;
      const offer = offerFor(claims);
      if (!offers || !offer) {
        const generation = query.get("generation") ?? undefined;
        const server = joinEndpointOf(session);
        return pointerConfig({ server, ca, token, subject: claims, pool: admit(claims), generation });
      }
      if (!progress.machines.has(claims.name)) await note(claims.name, { stage: "ignition" });
      const servers = [caller.server, ...(offer.config.machine.role === "worker" ? controllers : [])];
      const runtime = offers.blobs.get(runtimeOf(offer).id)?.sha256 ?? "";
      return firstStage(caller, { offer, ca, servers, code: offers.code, runtime });
    },
    async setup(caller) {
      const offer = offerFor(caller.claims);
      if (!offers || !offer) throw new Refusal(503, "the control-plane nodes serve this machine");
      if (state.record.sharesKernel !== undefined && !measuring) return offers.setupOf(offer);
      await (measuring ?? takeFacts(caller, offer.config.machine));
      return (await serving.current()).setup(caller);
    },
    blob: async (digest) => blobs.get(digest),
    posts: {
      "/report": report,
      ...Object.fromEntries(Object.keys(MEMBER_PAIRS).map((leaf) => [`/sign/${leaf}`, signs(leaf)])),
    },
  };
}
