import type { Image, Text } from "../cloud/model.ts";
import type { Stack } from "../cloud/stack.ts";

const PUBLISHED: Readonly<
  Record<Image["os"], (image: Image) => readonly [owner: string, field: string, pattern: string]>
> = {
  "fedora-coreos": ({ stream }) => ["125523088429", "description", `Fedora CoreOS ${stream} *`],
  flatcar: ({ stream }) => ["075585003325", "name", `Flatcar-${stream}-*`],
  debian: ({ architecture }) => ["136693071363", "name", `debian-13-${architecture}-*`],
  ubuntu: ({ architecture }) => [
    "099720109477",
    "name",
    `ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-${architecture}-server-*`,
  ],
};

export function imageOf(stack: Stack, image: Image): { readonly id: Text; readonly rootDevice: Text } {
  const [owner, field, pattern] = PUBLISHED[image.os](image);
  const found = image.id
    ? stack.data("aws_ami", `own_${image.id}`, {
        filter: [{ name: "image-id", values: [image.id] }],
        include_deprecated: true,
      })
    : stack.data("aws_ami", `${image.os}_${image.stream}_${image.architecture}`, {
        most_recent: true,
        owners: [owner],
        filter: [
          { name: field, values: [pattern] },
          { name: "architecture", values: [image.architecture === "amd64" ? "x86_64" : "arm64"] },
        ],
      });
  return { id: found.id, rootDevice: found.get("root_device_name") };
}
