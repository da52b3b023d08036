import { once } from "node:events";
import { constants, createSecureServer, type ServerHttp2Stream } from "node:http2";
import { type AddressInfo, connect } from "node:net";
import { Duplex } from "node:stream";
import { expect, onTestFinished, test } from "vitest";
import { createAuthority, issueLeaf } from "../pki/issue.ts";
import { KubeClient } from "./client.ts";

const HOST = "127.0.0.1";
const ISSUE = { now: new Date(), lifetimeMs: 86_400_000, algorithm: "ecdsa" } as const;

/** A client of a server that does `answer`. As through ssh, the bytes come in bursts and not from a socket. */
async function clientOf(answer: (stream: ServerHttp2Stream) => void): Promise<KubeClient> {
  const ca = await createAuthority("test", ISSUE);
  const pair = await issueLeaf(ca, { commonName: "both", names: [HOST], usages: ["client", "server"] }, ISSUE);
  const identity = { ca: ca.cert, cert: pair.cert, key: pair.key.reveal() };
  const server = createSecureServer(identity).on("stream", (stream) => answer(stream.on("error", () => {})));
  await once(server.listen(0, HOST), "listening");
  const dial = async (): Promise<Duplex> => {
    const socket = connect((server.address() as AddressInfo).port, HOST);
    const bursts = setInterval(() => socket.readableLength > 0 && stream.push(socket.read()), 10);
    const stream = new Duplex({
      read: () => {},
      write: (chunk, _encoding, done) => socket.write(chunk, done),
      destroy: (error, done) => {
        clearInterval(bursts);
        socket.destroy();
        done(error);
      },
    });
    return stream;
  };
  const client = new KubeClient({ ...identity, host: HOST, dial });
  onTestFinished(() => {
    client.close();
    server.close();
  });
  return client;
}

function replying(status: number, body: string): (stream: ServerHttp2Stream) => void {
  return (stream) => {
    stream.respond({ ":status": status });
    stream.end(body);
  };
}

test("an answer that arrives all at once is read, as text or as lines", async () => {
  const client = await clientOf(replying(200, "one\ntwo\n"));
  expect(await client.text("/readyz")).toBe("one\ntwo\n");
  const lines: string[] = [];
  for await (const line of client.lines("/watch", new AbortController().signal)) lines.push(line);
  expect(lines).toEqual(["one", "two"]);
});

test.each(['{"message":"not you"}', ""])("a refusal that arrives all at once keeps its status: %j", async (body) => {
  await expect((await clientOf(replying(403, body))).text("/readyz")).rejects.toMatchObject({ status: 403 });
});

test("a request that the server drops is not taken for an empty answer", async () => {
  const client = await clientOf((stream) => stream.close(constants.NGHTTP2_NO_ERROR));
  await expect(client.text("/readyz")).rejects.toMatchObject({
    status: 0,
    message: expect.stringContaining("the connection was lost"),
  });
});

test("an answer that the server breaks off is not taken for a whole one", async () => {
  const client = await clientOf((stream) => {
    stream.respond({ ":status": 200 });
    stream.write("half", () => stream.destroy(new Error("broken")));
  });
  await expect(client.text("/readyz")).rejects.toMatchObject({ status: 0 });
});
