// What a person can do about an agent's task that has not ended.

import { connection } from "./connection.js";
import { $, command, draftBox, h, setText, whenChanged, withCode } from "./dom.js";
import { date, duration, now } from "./format.js";

export function showSteering(node) {
  const section = $("#steering");
  const wait = $("#wait");
  section.hidden = node?.kind !== "agent" || Boolean(node.endedAt);
  wait.hidden = !node?.resumesAt;
  if (node?.resumesAt) {
    const left = node.resumesAt > now() ? `, in ${duration(node.resumesAt - now())}` : "";
    setText(wait, `It waits for ${node.waitsFor}, until ${date(node.resumesAt)}${left}.`);
  }
  if (section.hidden) return;
  whenChanged(section, node.effectId, () => section.replaceChildren(...controls(node)));
  $(".attach", section).hidden = !node.launchedAt || node.by === "host";
}

function controls({ effectId }) {
  const box = draftBox(`tell ${effectId}`, "A message for the agent");
  const said = h("p", { role: "alert" });
  const onclick = async () => {
    send.disabled = true;
    try {
      const { notice } = await connection.call("tell", { effectId, text: box.value.trim() });
      box.forget();
      box.focus();
      said.className = "";
      said.replaceChildren(...withCode(notice));
    } catch (error) {
      said.className = "problem";
      said.replaceChildren(...withCode(error.message));
    }
    send.disabled = false;
  };
  const send = h("button", { onclick }, "Send");
  const attach = h(
    "p",
    { class: "attach" },
    "To take it over in a terminal: ",
    command(`creche attach ${effectId}`),
  );
  return [h("fieldset", {}, box, send), said, attach];
}

connection.onLive(() => $("#steering .problem")?.replaceChildren());
