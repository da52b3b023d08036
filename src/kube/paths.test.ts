import { expect, test } from "vitest";
import { collectionPath, objectPath, withQuery } from "./paths.ts";

test.each([
  ["v1", "Endpoints", "/api/v1/endpoints"],
  ["networking.k8s.io/v1", "NetworkPolicy", "/apis/networking.k8s.io/v1/networkpolicies"],
  ["scheduling.k8s.io/v1", "PriorityClass", "/apis/scheduling.k8s.io/v1/priorityclasses"],
  ["gateway.networking.k8s.io/v1", "Gateway", "/apis/gateway.networking.k8s.io/v1/gateways"],
])("%s %s lives at %s", (apiVersion, kind, path) => {
  expect(collectionPath(apiVersion, kind)).toBe(path);
});

test("a name cannot reach outside its place in the path", () => {
  expect(objectPath({ apiVersion: "v1", kind: "Pod", metadata: { name: "a/b?c", namespace: "n" } })).toBe(
    "/api/v1/namespaces/n/pods/a%2Fb%3Fc",
  );
});

test("a query joins the one that a path already has", () => {
  expect(withQuery(withQuery("/p", { a: "x=y" }), { b: "2" })).toBe("/p?a=x%3Dy&b=2");
});
