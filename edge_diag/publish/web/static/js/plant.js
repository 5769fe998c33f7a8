// The plant description, and the service's clock, which may differ from the browser's.

import { getJson } from "./api.js";

/** `units` maps each unit's name to its template. `period_s` is the real scan period. */
export const plant = { revision: null, templates: [], units: new Map(), period_s: 1 };

let clockOffset_s = 0;

/** Return the current Unix time of the service, in seconds. */
export const getServiceTime = () => Date.now() / 1000 + clockOffset_s;

export function setServiceTime(time_s) {
  clockOffset_s = time_s - Date.now() / 1000;
}

export async function loadPlant() {
  const [description, status] = await Promise.all([getJson("plant"), getJson("status")]);
  const units = description.templates.flatMap((template) =>
    template.units.map((unit) => [unit, template]),
  );
  const period_s = description.scan_s / description.speed;
  Object.assign(plant, description, { units: new Map(units), period_s });
  setServiceTime(status.time_s);
}

export const listUnitNames = () => [...plant.units.keys()];

export const findSignal = (template, name) =>
  template.signals.find((signal) => signal.name === name);

/** Return the URL of a page, such as `#/unit?unit=tanks`. */
export const buildPageUrl = (page, query = {}) =>
  `#/${page}?${new URLSearchParams(query)}`.replace(/\?$/, "");
