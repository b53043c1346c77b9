// The gateway's routes. Paths are relative, so the page also works behind a proxy's prefix.

const KEY = "openclaw-rl key";

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasKey = () => sessionStorage.getItem(KEY) !== null;
export const setKey = (key) => sessionStorage.setItem(KEY, key);
export const dropKey = () => sessionStorage.removeItem(KEY);

export async function call(method, path, body) {
  return (await send(method, path, body)).json();
}

export function sessionPath(id, action) {
  // A browser takes "." and ".." for steps in a path, unless the slashes around them are escaped.
  const slash = /^\.\.?$/.test(id) ? "%2F" : "/";
  return ["api/sessions", encodeURIComponent(id), ...(action ? [action] : [])].join(slash);
}

/** One page of a conversation, chosen by {offset, limit, turn}. Null if there is no such session. */
export async function transcriptOf(id, choice) {
  try {
    return await call("GET", `${sessionPath(id, "transcript")}?${new URLSearchParams(choice)}`);
  } catch (error) {
    if (error.status === 404) return null;
    throw error;
  }
}

/** Yields {id, version, delta} for each piece of a reply, and throws unless the reply ends whole. */
export async function* streamChat(body, signal) {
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
  if (!whole) throw new ApiError(502, "The reply broke off.");
}

async function send(method, path, body, signal) {
  const headers = body ? { "content-type": "application/json" } : {};
  if (hasKey()) headers.authorization = `Bearer ${asBytes(sessionStorage.getItem(KEY))}`;
  let response;
  try {
    response = await fetch(path, { method, headers, signal, body: JSON.stringify(body), cache: "no-store" });
  } catch (error) {
    throw signal?.aborted ? error : new ApiError(0, "The gateway does not answer.");
  }
  if (response.ok) return response;
  const refusal = await response.json().catch(() => null);
  throw new ApiError(response.status, refusal?.error?.message ?? `The gateway answered ${response.status}.`);
}

/** A header holds bytes, and the gateway compares the key's UTF-8. */
const asBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));
