// What every JavaScript client sends, and how it reports the outcome.

export const tags = ["web", "beta"];
export const request = {
  model: "gpt-4o-mini",
  input: [{ role: "user", content: "Where is my order?" }],
  metadata: { region: "eu" },
};
export const reply = {
  output: "Votre café est déjà en route 🚚",
  usageDetails: { input: 120, output: 30 },
};

/**
 * Prints the trace id that send returns. It fails if an error was logged,
 * since the SDKs log a failed delivery and go on.
 * @param {() => Promise<string>} send
 * @returns {Promise<void>}
 */
export async function run(send) {
  const log = console.error;
  console.error = (...parts) => {
    process.exitCode = 1;
    log(...parts);
  };
  console.log(JSON.stringify({ trace_id: await send() }));
}
