import { expect, test } from "vitest";
import { renderInput } from "../../../test/harness/render.ts";
import { clusterFromObject } from "../../config/load.ts";
import { builtinAddons } from "./index.ts";

async function serviceOn(aws: Record<string, unknown> & { allow?: object }, expose = "auto"): Promise<unknown> {
  const addons = { ingress: { expose, gatewayAPI: false } };
  const allow = { ssh: [], api: [], ...aws.allow };
  const platform = {
    type: "aws",
    aws: { region: "us-east-2", zones: ["us-east-2a"], controllerManager: true, ...aws, allow },
  };
  const machines = [{ name: "c1", role: "control-plane" }];
  const security = { serviceAccountIssuer: "https://issuer.example.test" };
  const file = { apiVersion: "bootkeel/v1", kind: "Cluster", name: "test", platform, machines, addons, security };
  const [addon] = builtinAddons(clusterFromObject(file, "/nonexistent").cluster);
  const objects = addon?.objects?.({ ...(await renderInput({ addons })), conceal: () => "key" } as never, []) ?? [];
  return objects.find(({ kind }) => kind === "Service")?.spec;
}

test("on a cloud, ingress gets no balancer that goes round the platform's own or its limits", async () => {
  expect(await serviceOn({})).toMatchObject({ type: "ClusterIP" });
  expect(await serviceOn({ private: true, ingress: false })).toMatchObject({ type: "ClusterIP" });
  expect(await serviceOn({ ingress: false })).toMatchObject({ type: "LoadBalancer" });
  expect(await serviceOn({ allow: { ingress: ["198.51.100.0/24"] } }, "loadBalancer")).toMatchObject({
    loadBalancerSourceRanges: ["198.51.100.0/24"],
  });
});

test("an empty allow.ingress closes ingress's own balancer, as it does the platform's", async () => {
  expect(await serviceOn({ ingress: false, allow: { ingress: [] } })).toMatchObject({
    loadBalancerSourceRanges: ["255.255.255.255/32"],
  });
});
