// Asking the scheduler.

const TIMEOUT_MS = 15000;

// It did not answer, or did not know us. The message says what that means for the page.
export class Unreachable extends Error {}

// It answered that the request was wrong, perhaps in one `field` of the form.
class Refusal extends Error {
  constructor({ error, field }) {
    super(error);
    this.field = field;
  }
}

const SILENT = `The cluster does not answer: it has stopped, or the network is down. The state of
  unfinished jobs is unknown. This page will go on when the cluster is back.`;
const RESTARTED = `The cluster has been restarted, and has a new token. Open the link that it
  printed, in any tab of this browser, and this page will go on.`;

async function request(path, options) {
  const response = await fetch(`jobs/${path}`, options).catch(() => null);
  if (!response?.headers.get("Content-Type")?.includes("json")) {
    throw new Unreachable(response?.status === 403 ? RESTARTED : SILENT);
  }
  const answer = await response.json().catch(() => null);
  if (!answer) throw new Unreachable(SILENT);
  if (!response.ok) throw new Refusal(answer);
  return answer;
}

export function get(path, query = {}) {
  return request(`${path}?${new URLSearchParams(query)}`, {
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
}

// The guard's field is asked for each time, since a cluster that restarts has a new one.
export async function post(path, fields = []) {
  const { xsrf } = await get("form");
  return request(path, { method: "POST", body: new URLSearchParams([...fields, ["_xsrf", xsrf]]) });
}

// Wraps an async function so that only its latest call gives a value. The others give null.
export function latestOnly(ask) {
  let latest = 0;
  return async (...given) => {
    const turn = ++latest;
    const answer = await ask(...given);
    return turn === latest ? answer : null;
  };
}
