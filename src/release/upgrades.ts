import { compareVersions, minorOf } from "./table.ts";

/** The oldest patch of a minor from which etcd may go on to the next. */
const ETCD_STEPPING_STONES: Readonly<Record<string, string>> = { "3.5": "3.5.26" };

/** Why members on etcd `fromVersion` cannot be restarted on `toVersion`, if they cannot. */
export function etcdUpgradeProblem(fromVersion: string, toVersion: string): string | undefined {
  const [fromMajor, fromMinor = 0] = fromVersion.split(".").map(Number);
  const [toMajor, toMinor = 0] = toVersion.split(".").map(Number);
  if (minorOf(fromVersion) === minorOf(toVersion)) return undefined;
  if (compareVersions(toVersion, fromVersion) < 0) {
    return `etcd ${toVersion} cannot run on the data of ${fromVersion}, a newer minor version`;
  }
  if (fromMajor !== toMajor || toMinor > fromMinor + 1) {
    return `etcd goes up one minor version at a time, so ${fromVersion} cannot go straight to ${toVersion}`;
  }
  const stone = ETCD_STEPPING_STONES[minorOf(fromVersion)];
  if (stone && compareVersions(fromVersion, stone) < 0) {
    return `etcd ${fromVersion} must reach ${stone} or later before it goes to ${toVersion}`;
  }
  return undefined;
}

export interface RemovedApi {
  /** The first minor version that no longer serves it. */
  readonly removedIn: string;
  readonly apiVersion: string;
  /** Plural names, as in URLs and in the `apiserver_requested_deprecated_apis` metric. */
  readonly resources: readonly string[];
  readonly replacement: string;
}

/** Beta APIs, from their lifecycle in k8s.io/api. Those after 1.32 were served only where a flag turned them on. */
const REMOVED_APIS: readonly RemovedApi[] = [
  {
    removedIn: "1.32",
    apiVersion: "flowcontrol.apiserver.k8s.io/v1beta3",
    resources: ["flowschemas", "prioritylevelconfigurations"],
    replacement: "flowcontrol.apiserver.k8s.io/v1",
  },
  {
    removedIn: "1.33",
    apiVersion: "authentication.k8s.io/v1beta1",
    resources: ["selfsubjectreviews"],
    replacement: "authentication.k8s.io/v1",
  },
  {
    removedIn: "1.34",
    apiVersion: "admissionregistration.k8s.io/v1beta1",
    resources: ["validatingadmissionpolicies", "validatingadmissionpolicybindings"],
    replacement: "admissionregistration.k8s.io/v1",
  },
  {
    removedIn: "1.37",
    apiVersion: "networking.k8s.io/v1beta1",
    resources: ["ipaddresses", "servicecidrs"],
    replacement: "networking.k8s.io/v1",
  },
  {
    removedIn: "1.37",
    apiVersion: "storage.k8s.io/v1beta1",
    resources: ["volumeattributesclasses"],
    replacement: "storage.k8s.io/v1",
  },
];

/** The APIs that `fromVersion` can serve and `toVersion` cannot. */
export function removedApis(fromVersion: string, toVersion: string): readonly RemovedApi[] {
  return REMOVED_APIS.filter(
    ({ removedIn }) =>
      compareVersions(removedIn, minorOf(fromVersion)) > 0 && compareVersions(removedIn, minorOf(toVersion)) <= 0,
  );
}
