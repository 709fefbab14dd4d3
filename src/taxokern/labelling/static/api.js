// Requests. The addresses are relative, because the page's own address holds the token.

const PATIENCE_MS = 30_000;

async function request(address, options) {
  let response, body;
  try {
    response = await fetch(address, { ...options, signal: AbortSignal.timeout(PATIENCE_MS) });
    body = await response.text();
  } catch {
    throw new Error("taxokern does not answer. If it was stopped, run taxokern label again, and open the new address that it prints.");
  }
  if (!response.headers.get("Content-Type")?.includes("json")) {
    throw new Error(`taxokern answered with error ${response.status}. Its terminal may say why.`);
  }
  const reply = JSON.parse(body);
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

export const get = (route, query = {}) => request(`api/${route}?${new URLSearchParams(query)}`, { cache: "no-store" });

export const post = (route, body = {}) =>
  request(`api/${route}`, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

export const thumbnailAddress = (photo) => `thumbnail?${new URLSearchParams({ photo })}`;
export const photoAddress = (photo) => `photo?${new URLSearchParams({ photo })}`;
