// The timelines above a trend: diagnosed states, labels and discovered classes.
// A lane is `[title, bands]`, and a band is `{start_s, end_s, kind, text}`.

import { h } from "../dom.js";
import { formatDuration, formatInterval } from "../format.js";

const CHARACTER_WIDTH_PX = 7;
const MIN_VISIBLE_CHARACTERS = 6; // a narrower band shows no text

export function classifyBand({ state, normal }) {
  if (!state) return "no_diagnosis";
  if (state === "unknown") return "unknown";
  return normal ? "normal" : "fault";
}

export function buildStateLane({ bands, gaps }) {
  const gapBands = gaps.map(([start_s, end_s]) => ({
    start_s,
    end_s,
    kind: "gap",
    text: "no data",
  }));
  const stateBands = bands.map((band) => ({
    ...band,
    kind: classifyBand(band),
    text: band.state || "no diagnosis",
  }));
  return ["State", [...gapBands, ...stateBands]];
}

export const buildLabelLane = (labels, title = "Label") => [
  title,
  labels.map((label) => ({ kind: "label", ...label, text: label.state })),
];

export function renderLanes(lanes, range, width_px, onSelect) {
  const toFraction = (time_s) =>
    Math.min(Math.max((time_s - range.start_s) / (range.end_s - range.start_s), 0), 1);
  function renderBand({ start_s, end_s, kind, text }) {
    if (end_s < range.start_s || start_s > range.end_s) return null;
    const [left, width] = [toFraction(start_s), toFraction(end_s) - toFraction(start_s)];
    const style = { left: `${100 * left}%`, width: `${100 * width}%` };
    const duration = formatDuration(end_s - start_s);
    const title = `${text}: ${formatInterval({ start_s, end_s })}, ${duration}`;
    const minWidth_px = CHARACTER_WIDTH_PX * (Math.min(text.length, MIN_VISIBLE_CHARACTERS) + 1);
    const onclick = onSelect && kind !== "gap" && (() => onSelect({ start_s, end_s }));
    const isTextVisible = width * width_px > minWidth_px;
    return h(".band", { class: kind, style, title, onclick }, isTextVisible && text);
  }
  return lanes.map(([title, bands]) => [
    h("span.muted.small", title),
    h(".lane", bands.map(renderBand)),
  ]);
}
