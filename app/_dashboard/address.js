// The address bar: it brings the token once, and then names the run in view and the filter.

const fields = () => new URLSearchParams(location.hash.slice(1));

export const chosenRun = () => fields().get("run");
export const field = (name) => fields().get(name) ?? "";

/** The present address with these fields. An empty one is left out. */
export function addressWith(changes) {
  const all = Object.entries({ ...Object.fromEntries(fields()), ...changes });
  return `#${new URLSearchParams(all.filter(([, value]) => value))}`;
}

export const addressOf = (runId) => addressWith({ run: runId, view: "" });

/** Kept for this tab alone, so that whatever serves this port later cannot read it. */
export function token() {
  const rest = fields();
  if (rest.has("token")) {
    sessionStorage.setItem("token", rest.get("token"));
    rest.delete("token");
    history.replaceState(null, "", location.pathname + (rest.size ? `#${rest}` : ""));
  }
  // A subprotocol's name can hold only these characters.
  return sessionStorage.getItem("token")?.match(/^[\w!#$%&'*+.^`|~-]+$/)?.[0];
}
