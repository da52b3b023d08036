import { BOOT_DEFAULTS } from "../first-boot.ts";
import { LIMITS } from "../limits.ts";
import { addressRange, readHostAndPort } from "./addresses.ts";
import { mapping, words } from "./collections.ts";
import { duration } from "./common.ts";
import { choice, form, wholeNumber } from "./scalars.ts";

const server = form(
  "a host with or without a port",
  "Write it like boot.example.test or 192.0.2.1:22623.",
  readHostAndPort,
);

export const boot = mapping({
  secrets: choice(["ssh", "server"])
    .prefault(BOOT_DEFAULTS.secrets)
    .describe("`ssh`: `apply` pushes credentials. `server`: each machine fetches its own with a token, and no SSH."),
  address: server.optional().describe("Where machines reach `serve`. The default port is 22623."),
  joinEndpoint: server
    .optional()
    .describe(
      "Where new workers reach the control-plane nodes' config server. The default is port 22623 of the VIP, " +
        "or else of the host in `controlPlane.endpoint`, or else of the first control-plane node.",
    ),
  tokenLifetime: duration.prefault(BOOT_DEFAULTS.tokenLifetime).describe("How long a machine's token lasts."),
});

export const poolJoin = mapping({
  addresses: words(addressRange).describe("The ranges in which its instances have their addresses."),
  max: wholeNumber(1, LIMITS.machines)
    .optional()
    .describe("The most instances at once; a pod range is set aside for each. The default is twice `count`, or 8."),
  forgetAfter: duration.prefault("10m").describe("How long an instance may be silent before its Node is deleted."),
});
