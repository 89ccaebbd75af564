// Answers the views' questions from the data inside a saved report, as the daemon's routes would.

import { sameOwner } from "./state.js";

/** @param {Saved} saved @param {keyof Routes} route @param {Params} params @returns {Routes[keyof Routes] | null} */
export function savedAnswer(saved, route, params) {
  switch (route) {
    case "timeline":
      return saved.timelines.find((timeline) => sameOwner(params, timeline)) ?? null;
    case "waste":
      return { rows: saved.waste.filter(({ cluster }) => cluster === (params.cluster || cluster)) };
  }
}
