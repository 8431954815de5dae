// JavaScript SDK 3: the batch API, with each observation ended by an update,
// and a second score sent as a browser does, with the public key alone.

import { Langfuse, LangfuseWeb } from "langfuse";
import { reply, request, run, tags } from "../scenario.mjs";

await run(async () => {
  const langfuse = new Langfuse();
  langfuse.on("error", console.error);
  langfuse.on("warning", console.error);
  await langfuse.api.projectsGet();

  const trace = langfuse.trace({
    name: "checkout",
    userId: "user-7",
    sessionId: "session-7",
    tags,
  });
  const root = trace.span({ name: "handle-order" });
  const generation = root.generation({ name: "draft-reply", ...request });
  await langfuse.flushAsync();
  generation.end(reply);
  root.span({ name: "look-up-stock" }).end();
  root.end();
  trace.score({ name: "helpful", value: 0.9 });
  await langfuse.shutdownAsync();

  const browser = new LangfuseWeb({
    publicKey: process.env.LANGFUSE_PUBLIC_KEY,
    baseUrl: process.env.LANGFUSE_BASEURL,
  });
  await browser.score({ traceId: trace.id, name: "thumbs-up", value: 1 });
  return trace.id;
});
