// The frameworks are installed only to record, so what comes from them has the type any.
declare module "@ai-sdk/*";
declare module "@opentelemetry/*";
declare module "ai";
declare module "zod";
