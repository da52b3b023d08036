import type { Machine } from "../config/machine.ts";
import { balancerBackends } from "./balancer-backends.ts";
import { file, passive } from "./component.ts";
import type { Context } from "./context.ts";
import type { Component } from "./machine-config.ts";
import { PATHS } from "./paths.ts";
import { PORTS } from "./ports.ts";
import { staticPodComponent } from "./static-pod.ts";

const CONFIG = `${PATHS.balancer}/haproxy.cfg`;
const CA = `${PATHS.balancer}/ca.crt`;

// TCP's own time-outs end connections to a controller that lost power within ten seconds. Closing them when
// the health check fails would also cut the requests that a server is finishing as it shuts down.
const BACKEND_DEFAULTS = `  mode tcp
  timeout server 24h
  option srvtcpka
  srvtcpka-idle 4s
  srvtcpka-intvl 2s
  srvtcpka-cnt 3`;

const MAIN = `global
  log stdout format raw daemon notice
  nbthread 1
  maxconn 2000
  hard-stop-after 1h

defaults checked
${BACKEND_DEFAULTS}
  log global
  balance roundrobin
  timeout connect 2s
  timeout check 5s
  retries 3
  option redispatch 1
  option httpchk GET /readyz
  http-check expect status 200
  default-server tcp-ut 10s check check-ssl verify required ca-file ${CA} verifyhost kubernetes inter 1s fastinter 200ms downinter 250ms rise 1 fall 2

# While no server is ready, hold each connection until one listens: a refusal would make clients back off.
defaults unchecked
${BACKEND_DEFAULTS}
  balance roundrobin
  timeout connect 500ms
  retries 16
  option redispatch 2
  default-server tcp-ut 10s

defaults clients
  mode tcp
  timeout client 24h

frontend api from clients
  bind 127.0.0.1:${PORTS.balancer}
  use_backend any if { nbsrv(ready) eq 0 }
  default_backend ready
`;

const LOCAL_HEALTH = `
backend local from checked
  server local 127.0.0.1:${PORTS.api}

frontend local-health from clients
  mode http
  bind 127.0.0.1:${PORTS.localApiHealth}
  monitor-uri /readyz
  monitor fail if { nbsrv(local) eq 0 }
`;

/** HAProxy on each machine's loopback, in front of every API server. */
export function balancer(context: Context, machine: Machine): Component {
  const { cluster, controllers, credentials } = context;
  const feedsVip = machine.role === "control-plane" && cluster.controlPlane.vip !== undefined;
  return context.shared(["balancer", feedsVip], () =>
    staticPodComponent(context, {
      name: "balancer",
      image: "haproxy",
      args: ["-W", "-db", "-f", CONFIG, "-f", PATHS.balancerBackends],
      mounts: [{ name: "config", hostPath: PATHS.balancer, type: "Directory" }],
      container: {
        resources: { requests: { cpu: "25m", memory: "32Mi" } },
        securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ["ALL"] } },
      },
      // A soft stop would wait for watches that never end, with the port already closed.
      gracePeriodSeconds: 1,
      files: [
        file(CA, credentials.authority("kubernetes").bundle),
        file(CONFIG, feedsVip ? MAIN + LOCAL_HEALTH : MAIN),
        passive(file(PATHS.balancerBackends, balancerBackends(controllers.map(({ address }) => address)))),
      ],
      reload: "USR2",
    }),
  );
}
