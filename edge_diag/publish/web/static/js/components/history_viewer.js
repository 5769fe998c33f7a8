// A trend with controls to pan, to zoom and to select an interval.

import { getJson } from "../api.js";
import { renderButton, renderSegments, renderSelect } from "../controls.js";
import { h, updateChildren } from "../dom.js";
import { formatDateTime, formatDuration, formatInterval } from "../format.js";
import { getServiceTime, listUnitNames, plant } from "../plant.js";
import { Trend } from "./trend.js";

const DAY_S = 86_400;
const SPANS = [
  [600, "10 min"],
  [3600, "1 h"],
  [DAY_S, "24 h"],
  [7 * DAY_S, "7 d"],
  [30 * DAY_S, "30 d"],
];
const [MIN_SPAN_S, MAX_SPAN_S] = [1, 3650 * DAY_S];

/** Render a page title that ends in `unit`, as a drop-down list if the plant has several units. */
export function renderUnitTitle(title, unit, onSelect) {
  const options = listUnitNames().map((name) => [name, name]);
  const selector = plant.units.size > 1 && renderSelect("Unit", options, unit, onSelect);
  return h(".row.title", h("h1", title), selector || h("h1", unit));
}

/** Return the `{start_s, end_s}` of a page's query, or null if it is missing or invalid. */
export function parseInterval(query) {
  const [start_s, end_s] = [Number(query.start_s), Number(query.end_s)];
  return start_s >= 0 && start_s < end_s && end_s < 1e11 ? { start_s, end_s } : null;
}

/** Extend the interval on each side by `fraction` of its duration. */
export function padInterval({ start_s, end_s }, fraction = 0.05) {
  const margin_s = fraction * (end_s - start_s);
  return { start_s: start_s - margin_s, end_s: end_s + margin_s };
}

export class HistoryViewer {
  #toolbar = h("header");

  /** `onChange` is called after the visible range or the selection changes. */
  constructor(unit, { reservedHeight_px, buildLanes, onChange }) {
    this.onChange = onChange;
    this.trend = new Trend(unit, {
      reservedHeight_px,
      buildLanes,
      onZoom: (time_s, factor) => this.zoom(factor, time_s),
      onSelect: (interval) => this.select(interval),
    });
    this.element = h("section.panel", this.#toolbar, this.trend.element);
  }

  /** Show the last recorded hour, or all of history if that is shorter. */
  async showRecent() {
    const extent = await getJson("history");
    const end_s = extent.end_s ?? getServiceTime();
    const start_s = Math.min(Math.max(extent.start_s ?? 0, end_s - 3600), end_s - 60);
    await this.show({ start_s, end_s });
  }

  /** Show `range`, shifted so that it does not extend into the future. */
  async show(range) {
    const span_s = Math.min(Math.max(range.end_s - range.start_s, MIN_SPAN_S), MAX_SPAN_S);
    const end_s = Math.max(Math.min(range.end_s, getServiceTime()), span_s);
    const loading = this.trend.show({ start_s: end_s - span_s, end_s });
    this.#updateToolbar();
    await loading;
    this.onChange();
  }

  reload() {
    return this.show(this.trend.range);
  }

  select(interval) {
    this.trend.selection = interval;
    this.trend.draw();
    this.onChange();
  }

  /** Multiply the visible span by `factor`, about `anchor_s` or the centre. */
  zoom(factor, anchor_s) {
    const { start_s, end_s } = this.trend.range;
    anchor_s ??= (start_s + end_s) / 2;
    return this.show({
      start_s: anchor_s - factor * (anchor_s - start_s),
      end_s: anchor_s + factor * (end_s - anchor_s),
    });
  }

  renderSelection() {
    const { selection } = this.trend;
    if (!selection) {
      return h("span.muted", "Drag over a trend, or click a band, to select an interval.");
    }
    const duration = formatDuration(selection.end_s - selection.start_s);
    return h("span", h("b", formatInterval(selection)), ` (${duration})`);
  }

  #updateToolbar() {
    const { start_s, end_s } = this.trend.range;
    const span_s = end_s - start_s;
    const showUntil = (time_s, duration_s = span_s) =>
      this.show({ start_s: time_s - duration_s, end_s: time_s });
    const renderTool = (symbol, title, onclick) =>
      renderButton(symbol, onclick, { title, "aria-label": title, "data-repeatable": true });
    const onchange = ({ target }) =>
      target.value > "1970" && showUntil(Date.parse(target.value) / 1000);
    const value = formatDateTime(end_s).replace(" ", "T").slice(0, 16);
    updateChildren(
      this.#toolbar,
      renderSegments("The last", SPANS, Math.round(span_s), (duration_s) =>
        showUntil(getServiceTime(), duration_s),
      ),
      h(
        ".segments",
        renderTool("←", "Earlier", () => showUntil(end_s - span_s / 2)),
        renderTool("−", "Zoom out", () => this.zoom(2)),
        renderTool("+", "Zoom in", () => this.zoom(1 / 2)),
        renderTool("→", "Later", () => showUntil(end_s + span_s / 2)),
      ),
      this.trend.renderSignalsButton(),
      h(
        "label.row.push.muted",
        h("span.wide", `${formatDuration(span_s)} until`),
        h("input", { type: "datetime-local", value, onchange, "aria-label": "Until" }),
      ),
    );
    const endInput = this.#toolbar.querySelector("input");
    if (endInput !== document.activeElement) endInput.value = value;
  }
}
