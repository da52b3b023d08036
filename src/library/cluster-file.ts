import type { WrittenCluster } from "../config/schema/file.ts";

type Sections = Required<WrittenCluster>;
type Addons = Sections["addons"];
type Machine = Sections["machines"][number];
type Pool = Sections["pools"][number];

/** Any key may be left out, and a list of one word needs no brackets. Each system has streams of its own. */
type Written<T> = T extends readonly (infer Item)[]
  ? readonly Written<Item>[] | Extract<Item, string>
  : T extends object
    ? { readonly [Key in keyof T]?: Key extends "stream" ? string : Written<T[Key]> | Unquoted<Key, T[Key]> }
    : T;

/** Ports, and the values of labels, sysctls, flags and the like, need no quotes. */
type Unquoted<Key, Value> = string extends Value
  ? string extends Key
    ? number | boolean
    : Key extends "ports"
      ? number
      : never
  : never;

type WrittenAddons = {
  readonly [Name in keyof Addons]?: Written<Addons[Name]> | (Name extends "custom" ? never : boolean);
};

/** An addon of your own: an entry of `addons.custom`. */
export type Addon = Partial<NonNullable<Addons["custom"]>[string]>;

type PoolSize = { readonly count: number } | { readonly min: number; readonly max: number };

/** The cluster file as an object. `apiVersion` and `kind` may be left out. */
export interface ClusterFile extends Written<Omit<WrittenCluster, "platform" | "backup" | "addons">> {
  readonly name: string;
  readonly platform:
    | Sections["platform"]["type"]
    | (Written<Sections["platform"]> & Pick<Sections["platform"], "type">);
  readonly machines?: readonly (Written<Machine> & Pick<Machine, "name" | "role">)[];
  readonly pools?: readonly (Written<Pool> & Pick<Pool, "name" | "role"> & PoolSize)[];
  readonly backup?: Written<Sections["backup"]> | boolean;
  readonly addons?: WrittenAddons;
}
