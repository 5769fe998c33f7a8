// Panels of a unit's signals, its advice and its command outputs.

import { renderPanel, renderSegments } from "../controls.js";
import { h } from "../dom.js";
import { formatNumber } from "../format.js";
import { findSignal } from "../plant.js";
import { requireRole, runCommand } from "../session.js";
import { renderNumberEntry } from "./faceplate.js";
import { formatValue, renderValue } from "./marks.js";

const SWITCH_OPTIONS = [
  [0, "Off"],
  [1, "On"],
];
const FAULTLESS_QUALITIES = ["good", "late", "not_readable"];

function renderItem(signal, reading, ...controls) {
  const note = FAULTLESS_QUALITIES.includes(reading.quality)
    ? h("span.muted.small", signal.description)
    : h("span.small.value.bad", reading.text);
  const attributes = { key: signal.name, role: "group", "aria-label": signal.name };
  return h(".item", attributes, h(".name", signal.name, note), controls);
}

function renderExpectedValue({ value, expected, band }, signal) {
  if (expected == null) return null;
  const hasBand = band != null && signal.type !== "bool";
  const text = hasBand
    ? `${formatNumber(expected, signal.range)} ± ${formatNumber(band, signal.range)}`
    : formatValue(signal.type === "bool" ? Math.round(expected) : expected, signal);
  const isOutside = value != null && band != null && Math.abs(value - expected) > band;
  const arrow = isOutside && (value > expected ? "▲ " : "▼ ");
  return h(isOutside ? "b.small" : "span.muted.small", arrow, `expected ${text}`);
}

/** The signals in `priorityNames` are listed first. */
export function renderSignalsPanel(unit, template, priorityNames) {
  const prioritySignals = priorityNames.map((name) => findSignal(template, name)).filter(Boolean);
  const signalItems = [...new Set([...prioritySignals, ...template.signals])]
    .filter((signal) => signal.output !== "command")
    .map((signal) => {
      const reading = unit.signals[signal.name];
      const values = [renderValue(reading, signal), renderExpectedValue(reading, signal)];
      return renderItem(signal, reading, h(".reading", values));
    });
  const adviceItems = Object.entries(unit.advice).map(([name, value]) => {
    const isInconclusive = value == null && unit.condition !== "bad_data";
    const content = isInconclusive ? h("span.muted", "no conclusion") : renderValue({ value });
    return renderItem({ name, description: "Advice" }, { quality: "good" }, content);
  });
  return renderPanel("Signals", null, h(".scroll", signalItems, adviceItems));
}

export function renderCommandsPanel(unit, template, isStale) {
  const signals = template.signals.filter((signal) => signal.output === "command");
  const access = requireRole("operator", !isStale && unit.control !== "shadow");
  function renderCommand(signal) {
    const reading = unit.signals[signal.name];
    const writeValue = (value) => runCommand("write", unit.name, signal.name, value);
    if (signal.type === "bool") {
      const control = renderSegments("Switch", SWITCH_OPTIONS, reading.value, writeValue, access);
      return renderItem(signal, reading, control);
    }
    const entry = renderNumberEntry(signal.name, signal.range, writeValue, access, "");
    return renderItem(signal, reading, renderValue(reading, signal), entry);
  }
  return signals.length > 0 && renderPanel("Commands", null, signals.map(renderCommand));
}
