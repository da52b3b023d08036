import { durationMs } from "../../base/duration.ts";
import { action } from "../command.ts";

export const serve = action({
  usage: "serve",
  summary: "Serve machines that install themselves, until interrupted",
  details:
    "With `boot.secrets: server` it runs the config server and the etcd signer of a first install. On platform metal it answers network boot, on the same port.",
  options: {
    "--listen <host:port>":
      "where to listen; the default is every address, and the port of platform.metal.url or boot.address",
    "--token-window <duration>": "on platform metal, for how long network boot hands machines their tokens",
  },
  examples: [["bootkeel serve --listen 192.0.2.1:22623", "Serve the machines on one network"]],
  async run(session, { listen, tokenWindow }) {
    const tokenWindowMs = tokenWindow === undefined ? undefined : durationMs(tokenWindow);
    const [loaded, operation] = await Promise.all([session.load(), import("../../operations/join/serve.ts")]);
    const onListening = (listening: string): void => session.result({ listening }, () => `Listening on ${listening}.`);
    await operation.serve(loaded, { ...session.common, listen, tokenWindowMs, onListening });
  },
});
