/** What a platform is. Code that treats platforms differently asks here, and compares no name. */
export interface PlatformTraits {
  /** Its machines are containers: they share their computer's kernel, and are made to be thrown away. */
  readonly sharesKernel: boolean;
  /** Its machines exist already, and the file gives their addresses. */
  readonly listsAddresses: boolean;
  /** How Bootkeel gives machines their OS, if it does. */
  readonly installsOs?: "network boot" | "disk image";
  /** Its machines can still be found once the state folder is gone. */
  readonly outlivesState?: true;
  /** The `platform` section that `init` writes. Lines that start with `#` and no space are ready to be uncommented. */
  starter(sshUser: string, example?: CloudTraits["starter"]): string;
}

export type OptionalKey = `instance.${"spot" | "disk" | "disk.iops" | "targetGroups"}` | "os.architecture";

/** What the cluster file may ask of a cloud, and what the cluster must allow for there. */
export interface CloudTraits {
  /** For `init`: the cloud's required keys, and a system that it publishes. */
  readonly starter: { readonly keys: readonly string[]; readonly os: string };
  /** How many subnets a network of the user's own must name. */
  readonly subnets: "none" | "one" | "one a zone";
  /** Whether an instance can be given an address of Bootkeel's choice. */
  readonly takesAddresses: boolean;
  readonly hasPrivateIpv6: boolean;
  /** Its network may be a plain one, on which an address can move between machines and pods' packets pass. */
  readonly mayMoveAddresses?: true;
  /** Matches `KEY=VALUE`. */
  readonly tags: { readonly pattern: RegExp; readonly rule: string };
  /** The systems that it has no image of, as `NAME` or `NAME/ARCHITECTURE`. */
  readonly unpublished: readonly string[];
  /** The keys that a named machine cannot have. Of them, a group can have `targetGroups`. */
  readonly refuses: { readonly [Key in OptionalKey]?: readonly [message: string, fix?: string] };
  /** Why it has no groups whose instances join by themselves, if it has none. */
  readonly noGroups?: string;
  /** Its instances share their names with other clusters', and so start with the cluster's. */
  readonly sharesNames: boolean;
  /** Those of its components that find an instance by its Node's name. */
  readonly findByName: readonly ("controllerManager" | "diskDriver")[];
  /** Its components log in with a service-account token, or else with an API token from the file. */
  readonly trustsIssuer: boolean;
  /** Its control-plane nodes can reach Amazon's S3 with a role, and no key. */
  readonly hasBucketRoles?: true;
  /** Where its balancers need more than the usual. */
  readonly balancers?: "keep their address on packets" | "need node ports opened" | "are fixed in a group";
  zoneLabel(region: string, zone: string): string | undefined;
}
