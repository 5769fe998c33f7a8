// A uPlot chart of one signal, with its set point, its expected value and its normal band.

import uPlot from "../../vendor/uPlot.esm.js";
import { h, updateChildren } from "../dom.js";
import { formatDate, formatDateTime, formatTime } from "../format.js";
import { classifyBand } from "./lanes.js";
import { formatValue } from "./marks.js";

const BACKGROUND_COLOURS = {
  fault: "#f07d1222",
  unknown: "#f3cb1f33",
  bad: "#a3229a30",
  unselected: "#d5dadf80",
  selectionEdge: "#17406b",
};
const NORMAL_BAND_COLOUR = "#4f8f8633";
const SERIES_STYLES = {
  actual: { stroke: "#17406b", width: 1.3 },
  setpoint: { stroke: "#59636d", width: 1.3, dash: [6, 5] },
  expected: { stroke: "#3c7d74", width: 1 },
  upper: { stroke: "transparent" },
  lower: { stroke: "transparent" },
};
const MIN_SPAN_FRACTION = 0.05; // of the signal's range, so that noise does not fill the chart
const LABEL_MARGIN_PX = 24; // a time label nearer to the right edge would be clipped
const AXIS_STYLE = {
  stroke: "#59636d",
  grid: { stroke: "#e2e5e8", width: 1 },
  ticks: { show: false },
};

function formatTimeTicks(plot, ticks, axisIndex, spacing, step_s) {
  const { min, max } = plot.scales.x;
  const lastLabel_s = max - ((max - min) * LABEL_MARGIN_PX) / plot.width;
  return ticks.map((time_s) => {
    if (time_s > lastLabel_s) return null;
    const text = formatTime(time_s);
    if (step_s >= 86400 || text === "00:00:00") return formatDate(time_s);
    if (step_s < 1) return `${text}.${Math.round(10 * time_s) % 10}`;
    return step_s < 60 ? text : text.slice(0, 5);
  });
}

function computeValueRange(signal, low, high) {
  if (signal.type === "bool") return [-0.1, 1.1];
  if (signal.limit) return [0, 1.1 * Math.max(high ?? 0, signal.limit)];
  if (low == null) return signal.range ?? [0, 1];
  const minSpan = signal.range ? MIN_SPAN_FRACTION * (signal.range[1] - signal.range[0]) : 0;
  const halfSpan = 0.58 * Math.max(high - low, minSpan) || Math.abs(low) / 10 || 1;
  return [(low + high) / 2 - halfSpan, (low + high) / 2 + halfSpan];
}

const shadeSelection = ({ start_s, end_s }) => [
  [0, start_s, BACKGROUND_COLOURS.unselected],
  [end_s, 2 * end_s, BACKGROUND_COLOURS.unselected],
  [start_s, start_s, BACKGROUND_COLOURS.selectionEdge],
  [end_s, end_s, BACKGROUND_COLOURS.selectionEdge],
];

export class Chart {
  #backgrounds = []; // [start_s, end_s, colour]
  #caption = h(".caption");
  #roles;

  /**
   * `series` maps each role in `SERIES_STYLES` that the chart has to a key of the trend's `lines`.
   * `onSelect(interval)` is called after a drag, and `onZoom(time_s, factor)` on Ctrl+wheel.
   */
  constructor(parent, { signal, series }, { syncKey, hasTimeAxis, onSelect, onZoom }) {
    Object.assign(this, { signal, series, hasTimeAxis });
    this.#roles = Object.keys(series);
    const font = `12px ${getComputedStyle(parent).fontFamily}`;
    const timeAxis = hasTimeAxis
      ? { values: formatTimeTicks, size: 26 }
      : { values: () => [], size: 4 };
    const bandSeries = ["upper", "lower"].map((role) => this.#getSeriesIndex(role));
    const options = {
      width: 100,
      height: 100,
      padding: [7, 12, 0, 0],
      legend: { show: false },
      cursor: {
        y: false,
        sync: { key: syncKey },
        drag: { x: Boolean(onSelect), setScale: false, dist: 4 },
        bind: { dblclick: () => null },
      },
      scales: {
        x: { auto: false },
        y: { range: (plot, low, high) => computeValueRange(signal, low, high) },
      },
      axes: [
        { ...AXIS_STYLE, font, space: 95, ...timeAxis },
        { ...AXIS_STYLE, font, size: 56, space: 22 },
      ],
      series: [
        {},
        ...this.#roles.map((role) => ({ points: { show: false }, ...SERIES_STYLES[role] })),
      ],
      bands: series.upper ? [{ series: bandSeries, fill: NORMAL_BAND_COLOUR }] : [],
      hooks: {
        drawClear: [(plot) => this.#drawBackground(plot)],
        setCursor: [(plot) => this.#updateCaption(plot)],
        setSelect: [(plot) => onSelect && this.#reportSelection(plot, onSelect)],
      },
    };
    parent.append(this.#caption);
    this.plot = new uPlot(options, options.series.map(() => []), parent);
    this.plot.over.addEventListener("wheel", (event) => {
      if (!onZoom || !event.ctrlKey) return;
      event.preventDefault();
      onZoom(this.plot.posToVal(this.plot.cursor.left, "x"), event.deltaY > 0 ? 1.3 : 1 / 1.3);
    });
  }

  resize(width, height) {
    this.plot.setSize({ width, height: height + (this.hasTimeAxis ? 22 : 0) });
  }

  draw(trendData, range, selection) {
    const { times, lines, bands } = trendData;
    const { badIntervals } = lines.get(this.series.actual);
    this.#backgrounds = [
      ...bands.map((band) => [band.start_s, band.end_s, BACKGROUND_COLOURS[classifyBand(band)]]),
      ...badIntervals.map((interval) => [...interval, BACKGROUND_COLOURS.bad]),
      ...(selection ? shadeSelection(selection) : []),
    ].filter(([, , colour]) => colour);
    const values = this.#roles.map((role) => lines.get(this.series[role]).values);
    this.plot.batch(() => {
      this.plot.setData([times, ...values], false);
      this.plot.setScale("x", { min: range.start_s, max: range.end_s });
    });
    this.#updateCaption(this.plot);
  }

  #getSeriesIndex(role) {
    return this.#roles.indexOf(role) + 1; // series 0 is the time
  }

  #drawBackground(plot) {
    const { left, top, width, height } = plot.bbox;
    if (plot.scales.x.min == null) return;
    plot.ctx.save();
    for (const [start_s, end_s, colour] of this.#backgrounds) {
      const startX = Math.round(Math.max(plot.valToPos(start_s, "x", true), left));
      const endX = Math.round(Math.min(plot.valToPos(end_s, "x", true), left + width));
      plot.ctx.fillStyle = colour;
      if (endX >= startX) plot.ctx.fillRect(startX, top, Math.max(endX - startX, 1), height);
    }
    if (this.signal.limit) {
      plot.ctx.fillStyle = SERIES_STYLES.setpoint.stroke;
      plot.ctx.fillRect(left, Math.round(plot.valToPos(this.signal.limit, "y", true)), width, 1);
    }
    plot.ctx.restore();
  }

  #updateCaption({ cursor: { idx: index }, data }) {
    const { name, title = name, description, unit } = this.signal;
    const hasCursor = index != null && index < data[0].length;
    const renderCursorValue = (role) => {
      const value = hasCursor && data[this.#getSeriesIndex(role)][index];
      return hasCursor && h("span.value", ` ${formatValue(value, this.signal)} ${unit}`);
    };
    const renderLegend = (role, text) =>
      this.series[role] &&
      h("span.muted", h("i.key", { class: role }), text, renderCursorValue(role));
    const details = h("span.muted", [description, unit].filter(Boolean).join(", "));
    updateChildren(
      this.#caption,
      h("span.clip", h("i.key"), h("b", title), " ", details, renderCursorValue("actual")),
      renderLegend("setpoint", "Set point"),
      renderLegend("expected", "Expected"),
      hasCursor && h("span.muted.push", formatDateTime(data[0][index])),
    );
  }

  #reportSelection(plot, onSelect) {
    const { left, width } = plot.select;
    plot.setSelect({ left: 0, width: 0 }, false);
    const [start_s, end_s] = [left, left + width].map((x) => plot.posToVal(x, "x"));
    if (width > 0) onSelect({ start_s, end_s });
  }
}
