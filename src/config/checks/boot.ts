import { familyOf } from "../../net/address.ts";
import { cidrsOverlap, subnetCount } from "../../net/cidr.ts";
import { type JoinPool, joinPoolsOf, MEMBER_ID_LENGTH } from "../boot.ts";
import { type Cluster, listOf } from "../cluster.ts";
import type { Path, Problem } from "../problem.ts";
import { type Check, conflict, machineCount } from "./check.ts";

const LONGEST_POOL_NAME = 63 - 1 - MEMBER_ID_LENGTH;

export const bootChecks: readonly Check[] = [
  { needs: ["pools", "machines", "network"], problems: joinPools },
  { needs: ["pools", "machines", "network"], problems: roomForPlaces },
];

function* joinPools(cluster: Cluster): Iterable<Problem> {
  for (const pool of joinPoolsOf(cluster)) {
    const at = ["pools", cluster.pools.findIndex(({ name }) => name === pool.name)];
    if (pool.role !== "worker") {
      yield conflict([...at, "join"], `is for workers, and this pool's role is ${pool.role}`, "Remove it.");
    }
    if (pool.name.length > LONGEST_POOL_NAME) {
      yield conflict([...at, "name"], "makes Node names of over 63 characters", "Shorten it.");
    }
    if (pool.join.max < pool.count) {
      yield conflict([...at, "join", "max"], `is less than the pool's count of ${pool.count}`, "Raise it.");
    }
    yield* addresses(cluster, pool, [...at, "join", "addresses"]);
  }
}

function* addresses({ network }: Cluster, { join }: JoinPool, path: Path): Iterable<Problem> {
  const pods = listOf(network.podCIDR);
  for (const family of pods.map(familyOf)) {
    if (join.addresses.some((range) => familyOf(range) === family)) continue;
    yield conflict(path, `has no IPv${family} range, which network.podCIDR needs`, "Add the instances' subnet.");
  }
  for (const range of join.addresses) {
    const inner = [...pods, ...listOf(network.serviceCIDR)].find((other) => cidrsOverlap(range, other));
    if (!inner) continue;
    const fix = "Name only the instances' own subnets: a pod must not be able to join as a machine.";
    yield conflict(path, `${range} overlaps ${inner}, which is for pods or Services`, fix, "config.overlap");
  }
}

function* roomForPlaces(cluster: Cluster): Iterable<Problem> {
  const spare = joinPoolsOf(cluster).reduce((sum, { count, join }) => sum + join.max - count, 0);
  const machines = machineCount(cluster);
  for (const range of listOf(cluster.network.podCIDR)) {
    const room = subnetCount(range, cluster.network.nodePrefix[familyOf(range) === 4 ? "ipv4" : "ipv6"]);
    // Too little room for the machines alone is reported already.
    if (room < machines || room >= machines + spare) continue;
    const message = `${range} holds ${room} node ranges, and the machines and pools' join.max need ${machines + spare}`;
    yield conflict(["network", "podCIDR"], message, "Widen it, or lower join.max.");
  }
}
