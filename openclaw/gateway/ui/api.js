// The gateway's routes. Paths are relative, so the page also works behind a proxy's prefix.

const KEY = "openclaw-rl key";
const PATIENCE_MS = 30_000;
const MAX_TOKENS = 2048;

export const STOPPED = "Stopped.";
export const BROKEN = "The reply broke off.";
export const SILENT = "The gateway does not answer.";

export class ApiError extends Error {
  constructor(status, message, code = null) {
    super(message);
    Object.assign(this, { status, code });
  }
}

export const hasKey = () => sessionStorage.getItem(KEY) !== null;
export const setKey = (key) => sessionStorage.setItem(KEY, key);

/** For what the person asked for, which may take as long as it needs. */
export const call = (method, path, body) => answerTo(send(method, path, body));

/** For what the page asks again and again. It gives up on a gateway that hangs. */
export const look = (path) => answerTo(send("GET", path, undefined, AbortSignal.timeout(PATIENCE_MS)));

/** The same, with null for what does not exist. */
export const lookFor = (path) => look(path).catch((error) => (error.status === 404 ? null : Promise.reject(error)));

async function answerTo(request) {
  return (await request).json().catch(() => Promise.reject(new ApiError(0, SILENT)));
}

export function sessionPath(id, action) {
  // A browser takes "." and ".." for steps in a path, unless the slashes around them are escaped.
  const slash = /^\.\.?$/.test(id) ? "%2F" : "/";
  return ["api/sessions", encodeURIComponent(id), ...(action ? [action] : [])].join(slash);
}

/** One page of a conversation, chosen by {offset, limit, turn}. Null if there is no such session. */
export const transcriptOf = (id, choice) => lookFor(`${sessionPath(id, "transcript")}?${new URLSearchParams(choice)}`);

/** Fills `reply` as it streams, and ends it with `done` or an `error`. `changed` is told of each piece. */
export async function streamInto(reply, body, signal, changed) {
  try {
    for await (const { id, version, delta } of streamChat({ ...body, max_tokens: MAX_TOKENS }, signal)) {
      Object.assign(reply, { id, version, content: reply.content + (delta.content ?? "") });
      if (delta.reasoning_content) reply.reasoning = (reply.reasoning ?? "") + delta.reasoning_content;
      changed();
    }
    reply.done = true;
  } catch (error) {
    reply.error = signal.aborted ? STOPPED : error instanceof ApiError ? error.message : BROKEN;
  }
}

/** Yields {id, version, delta} for each piece of a reply, and throws unless the reply ends whole. */
async function* streamChat(body, signal) {
  const response = await send("POST", "v1/chat/completions", { ...body, stream: true }, signal);
  const version = response.headers.get("x-openclaw-version");
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let [rest, whole] = ["", false];
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const frames = (rest + read.value).split("\n\n");
    rest = frames.pop();
    for (const data of frames.map((frame) => frame.slice("data: ".length))) {
      whole = data === "[DONE]";
      if (whole) continue;
      const { id, choices, error } = JSON.parse(data);
      if (error) throw new ApiError(502, error.message);
      yield { id, version, delta: choices[0].delta };
    }
  }
  if (!whole) throw new ApiError(502, BROKEN);
}

async function send(method, path, body, signal) {
  const headers = body ? { "content-type": "application/json" } : {};
  if (hasKey()) headers.authorization = `Bearer ${asBytes(sessionStorage.getItem(KEY))}`;
  let response;
  try {
    response = await fetch(path, { method, headers, signal, body: JSON.stringify(body), cache: "no-store" });
  } catch {
    throw new ApiError(0, SILENT);
  }
  if (response.ok) return response;
  const { error } = (await response.json().catch(() => null)) ?? {};
  throw new ApiError(response.status, error?.message ?? `The gateway answered ${response.status}.`, error?.code);
}

/** A header holds bytes, and the gateway compares the key's UTF-8. */
const asBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));
