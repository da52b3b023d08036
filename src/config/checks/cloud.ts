import { isJsonObject, type Json } from "../../base/json.ts";
import { familyOf } from "../../net/address.ts";
import { cidrContains, cidrsOverlap } from "../../net/cidr.ts";
import { type CloudWithType, cloudOf, componentsOf } from "../cloud.ts";
import { canHoldSubnets, MOST_ZONES } from "../cloud-subnets.ts";
import { bucketOf, type Cluster, listOf, podFamilies } from "../cluster.ts";
import { CLOUD_TRAITS, EXAMPLE_RANGE } from "../platforms/index.ts";
import type { Path, Problem } from "../problem.ts";
import { type Check, conflict, settingsBlocks, warning } from "./check.ts";
import { cloudMachines, scaling } from "./cloud-machines.ts";

type Rule = (cluster: Cluster, cloud: CloudWithType, at: (...path: Path) => Path) => Iterable<Problem>;

function onCloud(needs: Check["needs"], rule: Rule): Check {
  return {
    needs: ["platform", ...needs],
    problems(cluster) {
      const cloud = cloudOf(cluster);
      return cloud ? rule(cluster, cloud, (...path) => ["platform", cloud.type, ...path]) : [];
    },
  };
}

export const cloudChecks: readonly Check[] = [
  { needs: ["platform"], problems: elsewhere },
  { needs: ["platform", "backup"], problems: bucketKey },
  { needs: ["platform", "pools", "groups", "machineDefaults"], problems: scaling },
  onCloud([], allowed),
  onCloud([], ownNetwork),
  onCloud(["network"], ranges),
  onCloud(["security"], identities),
  onCloud([], tofu),
  onCloud(["name"], misfits),
  onCloud(["network", "addons"], hostPorts),
  onCloud(["addons", "pools"], localVolumes),
  onCloud(["name", "machines", "pools", "groups", "machineDefaults"], cloudMachines),
];

function* elsewhere(cluster: Cluster): Iterable<Problem> {
  if (cloudOf(cluster)) return;
  for (const [path, { instance }] of settingsBlocks(cluster)) {
    if (instance) yield conflict([...path, "instance"], `has no effect on ${cluster.platform.type}`, "Remove it.");
  }
}

function* bucketKey(cluster: Cluster): Iterable<Problem> {
  const [s3, cloud] = [bucketOf(cluster), cloudOf(cluster)];
  const missing = (["accessKeyID", "secretAccessKey"] as const).filter((key) => s3 && !s3[key]);
  if (missing.length === 2 && cloud && CLOUD_TRAITS[cloud.type].hasBucketRoles && !s3?.endpoint) return;
  const fix = "Give it as {env: NAME} or {file: PATH}. Only a cluster on aws reaches Amazon's S3 with no key.";
  for (const key of missing) yield conflict(["backup", "s3", key], "is missing", fix, "config.missing");
}

function* allowed(...[, cloud, at]: Parameters<Rule>): Iterable<Problem> {
  const everyone = cloud.network.ipv6 ? '[0.0.0.0/0, "::/0"]' : "[0.0.0.0/0]";
  for (const [key, what] of [
    ["ssh", "SSH"],
    ["api", "the API"],
  ] as const) {
    if (cloud.allow[key]) continue;
    const widest =
      key === "api" && cloud.private ? `[${cloud.network.cidr}] for the network` : `${everyone} for everyone`;
    const fix = `List the ranges that may reach ${what}, as in allow: {${key}: [${EXAMPLE_RANGE}]}, or write ${widest}.`;
    yield { ...conflict(at("allow", key), "is missing", fix, "config.missing"), sparesDestroy: true };
  }
}

function* ownNetwork(...[, { type, network, zones }, at]: Parameters<Rule>): Iterable<Problem> {
  if (zones.length === 0 || zones.length > MOST_ZONES || new Set(zones).size < zones.length) {
    yield conflict(at("zones"), `takes from one to ${MOST_ZONES} different zones`, "Three let any one fail.");
  }
  const { subnets } = CLOUD_TRAITS[type];
  const wanted = subnets === "one a zone" ? zones.length : 1;
  for (const key of ["subnets", "publicSubnets"] as const) {
    const given = network[key] ?? (key === "subnets" && network.id && subnets !== "none" ? [] : undefined);
    if (given && !network.id) {
      yield conflict(at("network", key), "are for a network of your own", "Set network.id too, or remove them.");
    } else if (given && given.length !== wanted) {
      const fix = subnets === "one a zone" ? "Give one for each of zones, in the same order." : "Give one.";
      yield conflict(at("network", key), `names ${given.length}, and the cluster needs ${wanted}`, fix);
    }
  }
}

function* ranges(...[cluster, cloud, at]: Parameters<Rule>): Iterable<Problem> {
  const { id, cidr, ipv6 } = cloud.network;
  const { hasPrivateIpv6, takesAddresses, mayMoveAddresses } = CLOUD_TRAITS[cloud.type];
  if (id ? familyOf(cidr) !== 4 : !canHoldSubnets(cidr)) {
    yield conflict(at("network", "cidr"), `${cidr} cannot be used`, "Use IPv4, and for a new network from /16 to /20.");
  }
  for (const key of ["podCIDR", "serviceCIDR"] as const) {
    for (const range of listOf(cluster.network[key]).filter((one) => cidrsOverlap(one, cidr))) {
      const fix = "Pods, Services and machines need separate ranges.";
      yield conflict(["network", key], `${range} overlaps the machines' network ${cidr}`, fix, "config.overlap");
    }
  }
  const families = podFamilies(cluster.network);
  if (families[0] === 6) {
    yield conflict(["network", "podCIDR"], "starts with IPv6, and clouds need IPv4 first", "List an IPv4 range first.");
  } else if (families.includes(6) && !hasPrivateIpv6) {
    yield conflict(
      ["network", "podCIDR"],
      `has IPv6, which machines on ${cloud.type} lack on their private network`,
      "Use IPv4 alone.",
    );
  } else if (families.includes(6) && !ipv6) {
    yield conflict(at("network", "ipv6"), "is off, and network.podCIDR has an IPv6 range", "Set it to true.");
  }
  if (!mayMoveAddresses && cluster.network.encapsulation === "none" && cluster.network.provider !== "none") {
    const message = "cannot be none: a cloud's network drops packets that have a pod's address";
    yield conflict(["network", "encapsulation"], message, "Leave it out.");
  }
  for (const [index, { address }] of cluster.machines.entries()) {
    const path = ["machines", index, "address"];
    if (address === undefined) continue;
    if (!id || !takesAddresses) {
      yield conflict(
        path,
        takesAddresses ? "can be chosen only in a network of your own" : `cannot be chosen on ${cloud.type}`,
        "Remove it.",
      );
    } else if (typeof address !== "string" || !cidrContains(cidr, address)) {
      yield conflict(path, `is not one address in ${cidr}`, "Use a free IPv4 address of its subnet, or remove it.");
    }
  }
}

function* identities(...[{ security }, cloud, at]: Parameters<Rule>): Iterable<Problem> {
  for (const component of componentsOf(cloud)) {
    if (!CLOUD_TRAITS[cloud.type].trustsIssuer) {
      const fix = `Give it a token of its own, as in tokens: {${component}: {env: NAME}}.`;
      if (!Object.hasOwn(cloud.tokens ?? {}, component))
        yield conflict(at(component), "needs a token", fix, "config.missing");
    } else if (!security.serviceAccountIssuer?.startsWith("https://")) {
      const fix = "Set security.serviceAccountIssuer to an https URL at which you can publish two files.";
      yield conflict(at(component), "logs in with a service-account token, whose issuer the cloud must reach", fix);
    }
  }
}

const CREDENTIAL =
  /^(access_key|secret_key|credentials|conn_str|encryption_key|sse_customer_key|client_certificate)$|(token|secret|password|secret_key|private_key_pem)$/;

/** Bootkeel's own inputs, and the arguments that OpenTofu keeps for itself. */
const TAKEN = /^(cluster|machines|ports|source|version|providers|count|for_each|depends_on|lifecycle)$/;

function* tofu(...[, { tofu, module, variables = {} }, at]: Parameters<Rule>): Iterable<Problem> {
  const section = module ? at() : at("tofu");
  for (const name of Object.keys(variables).filter((each) => TAKEN.test(each)))
    yield conflict(
      at("variables", name),
      "is an argument that Bootkeel or OpenTofu sets",
      "Give the variable another name.",
    );
  function* secrets(value: Json | undefined, path: Path): Iterable<Problem> {
    if (typeof value === "string" && path.includes("backend") && /[$%]\{/.test(value)) {
      yield conflict(path, "holds an expression", "Write the value itself.");
    }
    if (typeof value !== "object" || value === null) return;
    for (const [key, inner] of Object.entries(value)) {
      const fix = "Use the cloud's environment variables or its command's login.";
      if (CREDENTIAL.test(key))
        yield conflict([...path, key], "would put a credential in OpenTofu's files", fix, "config.inline-secret");
      else yield* secrets(inner, [...path, Array.isArray(value) ? Number(key) : key]);
    }
  }
  yield* secrets({ backend: tofu.backend, provider: tofu.provider, variables }, section);
  const backends = Object.values(tofu.backend ?? { local: {} });
  if (backends.length !== 1 || !isJsonObject(backends[0])) {
    yield conflict(
      [...section, "backend"],
      "takes one back end",
      "Write it like backend: {s3: {bucket: NAME, key: PATH}}.",
    );
  }
}

function* hostPorts(...[{ network, addons }, cloud, at]: Parameters<Rule>): Iterable<Problem> {
  const keepsAddress = CLOUD_TRAITS[cloud.type].balancers === "keep their address on packets";
  if (!keepsAddress || !cloud.ingress || !addons.ingress || !network.kubeProxyReplacement) return;
  const message = "makes a balancer that keeps its own address on packets, which Cilium's host ports do not answer";
  const fix = "Set it to false, and turn controllerManager on to give ingress a balancer of its own.";
  yield { ...conflict(at("ingress"), message, fix), sparesDestroy: true };
}

function* localVolumes(...[{ addons, pools }, cloud]: Parameters<Rule>): Iterable<Problem> {
  const group = pools.find(({ join }) => join);
  if (!group || !addons.storage?.default) return;
  const message = `gives claims local volumes by default, and each upgrade replaces the instances of ${group.name}`;
  const fix = `For data that must last, use the class that platform.${cloud.type}.diskDriver adds, or a named worker.`;
  yield warning(["addons", "storage"], message, fix);
}

function* misfits(...[cluster, cloud, at]: Parameters<Rule>): Iterable<Problem> {
  if (cluster.controlPlane.vip && !CLOUD_TRAITS[cloud.type].mayMoveAddresses) {
    yield conflict(["controlPlane", "vip"], "cannot move on a cloud's network", "Remove it: the API gets a balancer.");
  }
  if (cluster.boot?.secrets === "server") {
    yield conflict(["boot", "secrets"], "would put control-plane nodes' tokens in user data", "Use ssh on a cloud.");
  }
  if (!/^[a-z]/.test(cluster.name)) {
    yield conflict(["name"], "starts with a digit, as many of a cloud's names cannot", "Start it with a letter.");
  }
  const { pattern, rule } = CLOUD_TRAITS[cloud.type].tags;
  for (const [key, value] of Object.entries(cloud.tags)) {
    if (!pattern.test(`${key}=${value}`)) yield conflict(at("tags", key), `is no tag on ${cloud.type}`, `Use ${rule}.`);
  }
}
