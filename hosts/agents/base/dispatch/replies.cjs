// Runs before an agent's own program, on Node. It adds to the agent's stream what that leaves out:
// where each reply of the model starts, and why it ends.
//
// It fits an agent that passes a reply along as `content`, `finished` and `retry` events, from an
// async generator that is made for each turn. Telemetry is no substitute: it lacks some reasons,
// and it has one destination, which is the person's.

function watchReplies() {
  const generators = Object.getPrototypeOf(async function* () {}).prototype;
  const { next } = generators;
  const seen = new WeakSet(); // The generators around a turn yield its events again.
  let replying = null;

  function print(event) {
    process.stdout.write(`${JSON.stringify(event)}\n`);
  }

  function note(turn, event) {
    if (!["content", "finished", "retry"].includes(event?.type) || seen.has(event)) return;
    seen.add(event);
    if (event.type === "retry") {
      if (turn === replying) replying = null;
      return;
    }
    if (turn !== replying) print({ type: "reply_start" });
    replying = turn;
    if (event.type === "finished") {
      const { reason, usageMetadata } = event.value ?? {};
      print({ type: "reply_end", reason, has_usage: Boolean(usageMetadata) });
    }
  }

  generators.next = function (...values) {
    const step = next.apply(this, values);
    step.then(({ value }) => note(this, value)).catch(() => {}); // Its caller sees any error.
    return step;
  };
}

watchReplies();
