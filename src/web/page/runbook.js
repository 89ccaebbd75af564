// The runbook's text for a cause, beside a finding and as a view of its own.

import { h } from "./dom.js";
import { embedded, href, state } from "./state.js";
import { card, emptyState, inline, viewTitle } from "./widgets.js";

/** Paragraphs and `-` lists. @param {string} markdown */
export function runbookText(markdown) {
  return markdown.split(/\n\s*\n/).map((block) => {
    const [lead, ...items] = block.split(/^- /m).map((text) => text.replaceAll("\n", " "));
    return [
      lead.trim() && h("p", {}, inline(lead)),
      items.length > 0 &&
        h(
          "ul",
          {},
          items.map((item) => h("li", {}, inline(item))),
        ),
    ];
  });
}

/** Each `kind/cause` that has this cause. Two kinds can share one. @param {string} cause */
export function causeNames(cause) {
  return Object.keys(embedded.runbook).filter((name) => name.endsWith(`/${cause}`));
}

/** @returns {Child} */
export function runbookView() {
  const cards = causeNames(state.id).map((name) => {
    const [kind, cause] = name.split("/");
    const findings = h("p", {}, h("a", { href: href("", { kind, cause }) }, "Findings with this cause"));
    return card(name, runbookText(embedded.runbook[name]), findings);
  });
  return [
    viewTitle("Runbook"),
    h("div", { class: "stack runbook prose" }, cards.length ? cards : emptyState("There is no such cause")),
  ];
}
