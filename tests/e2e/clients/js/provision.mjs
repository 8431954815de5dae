// The current JavaScript SDK onboards a customer with an organisation's key, and deletes it.
import { deepStrictEqual } from "node:assert";
import { LangfuseClient } from "@langfuse/client";
import { run } from "../scenario.mjs";

await run(async () => {
  const { api } = new LangfuseClient();
  const { id } = await api.projects.create({ name: "Café", retention: 7 });
  const renamed = await api.projects.update(id, { name: "Bistro" });
  deepStrictEqual([renamed.name, renamed.retentionDays], ["Bistro", 7]);
  const { projects } = await api.organizations.getOrganizationProjects();
  deepStrictEqual([projects.length, projects[0].id], [1, id]);

  const key = await api.projects.createApiKey(id, { note: "web" });
  const { publicKey, secretKey } = key;
  const customer = new LangfuseClient({ publicKey, secretKey });
  deepStrictEqual((await customer.api.projects.get()).data[0].id, id);
  const { apiKeys } = await api.projects.getApiKeys(id);
  deepStrictEqual([apiKeys.length, apiKeys[0].note], [1, "web"]);
  const own = await api.organizations.getOrganizationApiKeys();
  deepStrictEqual(own.apiKeys[0].publicKey, process.env.LANGFUSE_PUBLIC_KEY);

  deepStrictEqual((await api.projects.deleteApiKey(id, key.id)).success, true);
  deepStrictEqual((await api.projects.delete(id)).success, true);
  return id;
});
