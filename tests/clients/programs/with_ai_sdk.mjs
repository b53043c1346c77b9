// Asks the gateway at argv[2] for structured output in every way, and prints the results as JSON.
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, Output, streamText, tool } from "ai";
import { z } from "zod";

const settings = { baseURL: `${process.argv[2]}/v1`, apiKey: "none" };
const models = {
  chat: createOpenAI(settings).chat("openclaw-rl"),
  responses: createOpenAI(settings).responses("openclaw-rl"),
  messages: createAnthropic(settings)("openclaw-rl"),
};
const schema = z.object({ place: z.object({ city: z.enum(["Oslo", "Tromsø"]) }), warm: z.boolean() });
const results = {};

for (const [api, model] of Object.entries(models)) {
  const question = { role: "user", content: `Where, and is it warm? (${api})` };
  const request = { model, messages: [question], maxOutputTokens: 400, maxRetries: 0 };
  const output = Output.object({ schema });
  const first = await generateText({ ...request, output });
  results[`${api} format`] = first.output;
  // In Responses, the SDK sends the first reply back as an item_reference.
  const messages = [question, ...first.response.messages, { role: "user", content: "And tomorrow?" }];
  results[`${api} second turn, streamed`] = await streamText({ ...request, messages, output }).output;
  const forced = await generateText({
    ...request,
    tools: { weather: tool({ inputSchema: schema }) },
    toolChoice: { type: "tool", toolName: "weather" },
  });
  results[`${api} tool`] = forced.toolCalls[0].input;
}
console.log(JSON.stringify(results));
