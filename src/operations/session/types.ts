import type { ProgressEvent, Task } from "../../base/events.ts";
import type { LoadedCluster, UserValues } from "../../config/loaded.ts";
import type { Machine } from "../../config/machine.ts";
import type { WorkstationRun } from "../../engine/actions/context.ts";
import type { Execute } from "../../engine/actions/index.ts";
import type { Finding } from "../../engine/health/finding.ts";
import type { preflight } from "../../engine/preflight/index.ts";
import type { Connections, Transport } from "../../engine/run/connections.ts";
import type { Plan } from "../../engine/step.ts";
import type { Infrastructure, Tofu } from "../../platforms/cloud/infrastructure.ts";
import type { Platform } from "../../platforms/platform.ts";
import type { openReleases, Releases } from "../../release/open.ts";
import type { StateFolder } from "../../state/folder.ts";

/** What every operation takes. */
export interface CommonOptions {
  /** Defaults to `.bootkeel/<name>` beside the cluster file. */
  readonly stateDirectory?: string;
  /** Forbids any change to the lock file. */
  readonly locked?: boolean;
  /** The claims that may lose their data, as `NAMESPACE/NAME`. */
  readonly allowVolumeLoss?: readonly string[];
  readonly signal?: AbortSignal;
  readonly onEvent?: (event: ProgressEvent) => void;
}

/** For an operation that asks before it acts. */
export interface ConfirmOptions<Shown extends unknown[] = [plan: Plan]> extends CommonOptions {
  /** Is shown what will happen, and says whether to go on. Without it, the work goes ahead. */
  readonly confirm?: (...shown: Shown) => Promise<boolean> | boolean;
}

/** One cluster, opened for one operation. */
export interface Session extends Pick<CommonOptions, "allowVolumeLoss"> {
  readonly loaded: LoadedCluster;
  readonly values: UserValues;
  /** At generation 0, and on no disk, if there was no state folder. */
  readonly state: StateFolder;
  readonly releases: Releases;
  /** On a cloud: the state folder's `infra/`. Only `operations/cloud` looks inside. */
  readonly infrastructure?: Infrastructure;
  readonly platform: Platform;
  readonly connections: Connections;
  readonly drivers?: Drivers;
  /** The file's machines, with their addresses. */
  readonly machines: readonly Machine[];
  readonly task: Task;
}

/** A simulation's own ways to whatever lies beyond this computer. They come with its cluster, so no call can go without. */
export interface Drivers extends Transport {
  readonly openReleases: typeof openReleases;
  readonly preflight: typeof preflight;
  readonly tofu: Tofu;
  readonly execute: Execute<WorkstationRun>;
  readonly examine: (session: Session) => Promise<{ readonly findings: readonly Finding[] }>;
}
