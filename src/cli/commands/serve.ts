import type { Action } from "../command.ts";

export const serve: Action<{ readonly listen?: string }> = {
  usage: "serve",
  summary: "Serve machines that install themselves, until interrupted",
  details: "With `boot.secrets: server` it runs the config server and the etcd signer of a first install.",
  options: { "--listen <host:port>": "where to listen; the default is every address, and the port of boot.address" },
  examples: [["bootkeel serve --listen 192.0.2.1:22623", "Serve the machines on one network"]],
  async run(session, { listen }) {
    const [loaded, operation] = await Promise.all([session.load(), import("../../operations/boot/serve.ts")]);
    const onListening = (listening: string): void => session.result({ listening }, () => `Listening on ${listening}.`);
    await operation.serve(loaded, { ...session.common, listen, onListening });
  },
};
