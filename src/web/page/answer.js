// What `why` says of an owner, with links to the others that it names.

import { h } from "./dom.js";
import { chiefAmount } from "./format.js";
import { ownerLink, queueLink, withLinks } from "./links.js";
import { badge, factList } from "./widgets.js";
import { preemptorLink, workloadBadge } from "./workloads.js";

/** @param {string} cluster @param {Rival[]} rivals */
function rivalLinks(cluster, rivals) {
  const links = rivals.map(({ namespace, owner, amounts, leaks }) =>
    h(
      "span",
      { class: "rival" },
      owner ? ownerLink(cluster, namespace, owner) : "another team's job",
      h("span", { class: "muted" }, ` ${chiefAmount(amounts)} `),
      leaks && badge("leaks", "critical"),
    ),
  );
  return links.length > 0 && links;
}

/** @param {Answer} answer */
export function answerCard(answer) {
  const { cluster, workload, queue, preempted, sentences } = answer;
  const [first, ...rest] = sentences.map((sentence) => withLinks(sentence, answer));
  return h(
    "section",
    { class: "card answer", "aria-label": "What it is doing" },
    h(
      "div",
      {},
      h("p", { class: "summary" }, workloadBadge(workload ?? { state: answer.standing }), " ", h("b", {}, first)),
      rest.map((sentence) => h("p", {}, sentence)),
    ),
    factList([
      ["Queue", workload?.clusterQueue && queueLink(cluster, workload.clusterQueue)],
      ["Submitter", workload?.submitter && h("code", { class: "actor" }, workload.submitter)],
      ["Ahead of it", rivalLinks(cluster, queue?.ahead ?? [])],
      ["Quota held by", rivalLinks(cluster, queue?.holders ?? [])],
      ["Preempted by", workload && preemptorLink(workload)],
      ["It preempted", rivalLinks(cluster, preempted)],
    ]),
  );
}
