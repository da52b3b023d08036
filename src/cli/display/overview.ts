import { changesIn, traitsOf } from "../../engine/actions/traits.ts";
import type { ComponentChange, Interruption, Plan, Step } from "../../engine/step.ts";
import { areBackupCopies } from "../../render/backup.ts";
import { clipped, counted, harmless, listed, type Paint } from "./style.ts";

const MOST_CHANGES = 4;
const MOST_IMAGES = 4;
const LABEL_WIDTH = 12;
const CONTROL_PLANE = /^(etcd$|kube-)/;

export const INTERRUPTED: Readonly<Record<Interruption, string>> = {
  api: "the whole API",
  workloads: "workloads",
  "api-server": "one API server",
  "etcd-member": "one etcd member",
  scheduling: "scheduling",
  vip: "the VIP",
};

/** A step that is shown and not run by the executor has only its gate to go by. */
export function interruptionsOf({ interrupts, disrupts }: Step): readonly Interruption[] {
  return interrupts ?? (disrupts ? ["workloads"] : []);
}

/** Controllers' copies of the state and of the cluster file follow every change, and tell a reviewer nothing. */
export function isBookkeeping({ action }: Step): boolean {
  const changes = changesIn(action);
  const areCopies = changes.length > 0 && changes.every(({ how, paths }) => how === "update" && areBackupCopies(paths));
  return areCopies || action.kind === "record";
}

/** Addons that are installed one after another make one step, and a long list of images is counted. */
export function shortened(steps: readonly Step[]): Step[] {
  const addonsOf = (step?: Step): string | undefined =>
    /^install the addons? (\S+(, \S+)*)$/.exec(step?.summary ?? "")?.[1];
  const short: Step[] = [];
  for (const step of steps) {
    const [{ action, differences = [] }, last] = [step, short.at(-1)];
    if (last && addonsOf(last) && addonsOf(step)) {
      const summary = `install the addons ${addonsOf(last)}, ${addonsOf(step)}`;
      short[short.length - 1] = { ...last, summary, differences: [...(last.differences ?? []), ...differences] };
    } else if (action.kind === "importImages" && action.images.length > MOST_IMAGES) {
      short.push({ ...step, summary: `import ${action.images.length} images` });
    } else short.push(step);
  }
  return short;
}

/** What a reviewer needs first, in at most ten lines. The steps and warnings below it have the rest. */
export function overview(plan: Plan, paint: Paint, columns: number): string {
  const changes = changesOf(plan);
  const shown =
    changes.length > MOST_CHANGES
      ? [...changes.slice(0, MOST_CHANGES - 1), `and ${changes.length - MOST_CHANGES + 1} more, below`]
      : changes;
  const interrupted = interruptedBy(plan.steps);
  const section = (label: string, lines: readonly string[], colour?: "yellow" | "red"): string[] =>
    lines.map((line, index) => {
      const text = clipped(harmless(line).replace(/\s+/g, " "), columns - LABEL_WIDTH);
      return (index === 0 ? `${label}:` : "").padEnd(LABEL_WIDTH) + (colour ? paint(colour, text) : text);
    });
  return [
    paint("bold", `Cluster ${plan.cluster}: ${headline(plan)}`),
    ...section("Changes", shown),
    ...(interrupted.length > 0
      ? section("Interrupts", interrupted, "yellow")
      : section("Interrupts", plan.later.length > 0 ? ["nothing in these steps; see what follows them"] : ["nothing"])),
    ...section("Loses", lossesOf(plan), "red"),
  ].join("\n");
}

function headline({ installed, kubernetes, later, steps, takeover }: Plan): string {
  const hops = later.flatMap((work) => /^upgrade to (.*)/.exec(work)?.[1] ?? []);
  if (installed === undefined && steps.length > 0) return `install Kubernetes ${kubernetes}`;
  if (takeover === "forward") return `take Kubernetes ${kubernetes} over from kubeadm`;
  if (takeover === "back") return `give Kubernetes ${kubernetes} back to kubeadm`;
  const path = [...(installed === kubernetes ? [] : [kubernetes]), ...hops];
  return path.length > 0
    ? `upgrade Kubernetes from ${installed} to ${path.join(", then ")}`
    : `Kubernetes ${kubernetes}`;
}

function changesOf({ installed, steps, adds = [], removes, later }: Plan): string[] {
  const isNew = new Set(adds);
  const components = (how: ComponentChange["how"], verb: string): string[] =>
    [true, false].flatMap((isControlPlane) => {
      const namesOf = ({ action }: Step): string[] =>
        changesIn(action).flatMap((each) =>
          each.how === how && CONTROL_PLANE.test(each.name) === isControlPlane ? each.name : [],
        );
      const own = steps.filter(
        (step) => !isNew.has(step.machine ?? "") && !isBookkeeping(step) && namesOf(step).length > 0,
      );
      const [names, machines] = [own.flatMap(namesOf), new Set(own.map(({ machine }) => machine))];
      const briefly = isControlPlane ? "the control plane" : listed(names, 2);
      const what = listed(names).length > 36 ? briefly : listed(names);
      const where = machines.size > 3 ? counted(machines.size, "machine") : machinesOf(own);
      return own.length > 0 ? [`${verb} ${what} on ${where}`] : [];
    });
  const ofKind = (kind: Step["action"]["kind"], lead: string): string[] => {
    const own = steps.filter(({ action }) => action.kind === kind);
    return own.length > 0 ? [`${lead} ${machinesOf(own)}`] : [];
  };
  const setsUp = ({ action }: Step): boolean =>
    action.kind === "startMachines" && action.names.length > 0 && action.names.every((name) => isNew.has(name));
  const wholes = steps.filter((step) => traitsOf(step.action).headline && !setsUp(step));
  const objects = steps
    .filter(({ action }) => traitsOf(action).systemWorkloads)
    .flatMap(({ differences = [] }) => differences);
  const lines = [
    ...(removes.length > 0 ? [`remove ${listed(removes)}`] : []),
    ...(adds.length > 0 ? [`set up ${listed(adds)}`] : []),
    ...ofKind("reboot", "reboot"),
    ...ofKind("runCommand", "run the command on"),
    ...components("restart", "restart"),
    ...components("start", "start"),
    ...shortened(wholes).map(({ summary }) => summary),
    ...(installed && objects.length > 0 ? [`${counted(objects.length, "object")} in the API`] : []),
    ...components("update", "update the files of"),
  ];
  if (lines.length > 0) return lines;
  return [...new Set([...steps.map(({ summary }) => summary), ...later])];
}

/** Two lines at most: the control plane, and workloads. */
function interruptedBy(steps: readonly Step[]): string[] {
  const at = (what: Interruption): Step[] => steps.filter((step) => interruptionsOf(step).includes(what));
  const lesser = (["api-server", "etcd-member", "scheduling", "vip"] as const).filter((what) => at(what).length > 0);
  const servers = lesser.filter((what) => what === "api-server" || what === "etcd-member");
  const control =
    at("api").length > 0
      ? `${INTERRUPTED.api}, while ${machinesOf(at("api"))} restarts`
      : servers.length > 0
        ? `${servers.map((what) => INTERRUPTED[what]).join(" and ")} at a time; the API stays up`
        : lesser.map((what) => `${INTERRUPTED[what]}, for some seconds`).join("; ");
  const places = machinesOf(at("workloads"));
  return [control, at("workloads").length > 0 ? `workloads${places && ` on ${places}`}` : ""].filter(Boolean);
}

function lossesOf({ removes, lostClaims = [], lostEmptyDirs = [] }: Plan): string[] {
  return [
    ...(lostClaims.length > 0 ? [`the volumes of ${listed(lostClaims, 2)}`] : []),
    ...(removes.length > 0 ? [`the cluster's data on ${listed(removes)}`] : []),
    ...(lostEmptyDirs.length > 0 ? [`the emptyDir data of ${listed(lostEmptyDirs, 1)}`] : []),
  ];
}

function machinesOf(steps: readonly Step[]): string {
  return listed(steps.flatMap(({ machine }) => machine ?? []));
}
