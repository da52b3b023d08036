import type { Image } from "../cloud/model.ts";
import type { Block } from "../cloud/stack.ts";

/** Fedora CoreOS is in no marketplace, so the cluster file's checks ask for an image of the user's own. */
export function imageArguments({ id, os, stream, architecture }: Image): Block {
  if (id) return { source_image_id: id };
  const arm = architecture === "arm64";
  const published = (publisher: string, offer: string, sku: string): Block => ({
    source_image_reference: { publisher, offer, sku, version: "latest" },
  });
  if (os === "debian") return published("Debian", "debian-13", arm ? "13-arm64" : "13-gen2");
  if (os === "ubuntu") return published("Canonical", "ubuntu-24_04-lts", arm ? "server-arm64" : "server");
  if (arm) return published("kinvolk", "flatcar-container-linux-corevm", stream);
  const plan = { publisher: "kinvolk", product: "flatcar-container-linux-free", name: `${stream}-gen2` };
  return { ...published(plan.publisher, plan.product, plan.name), plan };
}
