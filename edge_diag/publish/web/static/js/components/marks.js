// Symbols of alarm priorities and unit conditions, and values with their quality.

import { h } from "../dom.js";
import { capitalizeText, formatNumber } from "../format.js";

export const PRIORITIES = ["urgent", "high", "medium", "low"];

export const CONDITIONS = {
  fault: { symbol: "!", text: "Fault" },
  unknown: { symbol: "?", text: "Unknown" },
  alarm: { symbol: "A", text: "In alarm" },
  bad_data: { symbol: "✕", text: "Bad data" },
  diagnosis_lost: { symbol: "–", text: "Diagnosis lost" },
  no_diagnosis: { symbol: "–", text: "No diagnosis" },
  normal: { symbol: "✓", text: "Normal" },
};

// Qualities whose value is present but uncertain.
const QUALITY_SUFFIXES = { late: "(late)", standstill: "(uncertain)", incomplete: "(uncertain)" };

const renderMark = (className, symbol, title) =>
  h("span.mark", { class: className, title, role: "img", "aria-label": title }, symbol);

export function renderPriorityMark(priority, modifier = "") {
  const title = `${capitalizeText(priority)} priority`;
  return renderMark(`${priority} ${modifier}`, PRIORITIES.indexOf(priority) + 1, title);
}

export const renderAlarmMark = ({ priority, active, unacknowledged }) =>
  renderPriorityMark(priority, `${active ? "" : "idle"} ${unacknowledged ? "blink" : ""}`);

export function renderConditionMark(condition, modifier = "") {
  const { symbol, text } = CONDITIONS[condition];
  return renderMark(`${condition} ${modifier}`, symbol, text);
}

/** Render the mark of `unit`: that of its worst alarm, where the condition would understate it. */
export function renderUnitMark(unit) {
  if (unit.condition === "alarm" || unit.priority === "urgent") {
    return renderAlarmMark({ ...unit, active: true });
  }
  const isBlinking = unit.unacknowledged && !["normal", "no_diagnosis"].includes(unit.condition);
  return renderConditionMark(unit.condition, isBlinking ? "blink" : "");
}

/** Return the CSS classes of the tile or card of `unit`. */
export const getUnitClass = ({ condition, priority }) =>
  condition === "alarm" ? `alarm ${priority}` : condition;

/** Return the diagnosed state of `unit`, or the reason that it has none. */
export function formatState(unit) {
  if (unit.state) return unit.state;
  if (unit.condition === "bad_data" || unit.condition === "diagnosis_lost") {
    return CONDITIONS[unit.condition].text;
  }
  return unit.diagnosis_quality === "warming_up" ? "Warming up" : CONDITIONS.no_diagnosis.text;
}

export function renderState(unit) {
  const suffix = unit.state && QUALITY_SUFFIXES[unit.diagnosis_quality];
  return [h("span.state", formatState(unit)), suffix && h("span.muted", ` ${suffix}`)];
}

export function formatValue(value, signal = {}) {
  if (signal.type === "bool" && value != null) return value ? "On" : "Off";
  return formatNumber(value, signal.range);
}

/** `reading` is `{value, quality, text}`. A missing value is marked, and never shown as zero. */
export function renderValue(reading, signal = {}) {
  const { value, quality, text } = reading ?? {};
  if (value == null) {
    if (quality === "not_readable") return h("span.muted", { title: text }, "not read back");
    return h("span.value.bad", { title: text }, "✕ no data");
  }
  const suffix = [signal.unit, QUALITY_SUFFIXES[quality]].filter(Boolean).join(" ");
  return h("span.value", formatValue(value, signal), suffix && h("small", ` ${suffix}`));
}
