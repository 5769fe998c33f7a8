// The faceplate of a control loop.

import { renderForm, renderPanel, renderSegments } from "../controls.js";
import { showNotice } from "../dialogs.js";
import { h } from "../dom.js";
import { capitalizeText } from "../format.js";
import { findSignal } from "../plant.js";
import { requireRole, runCommand } from "../session.js";
import { renderValue } from "./marks.js";

// The text and CSS class of each loop status.
const STATUS_CHIPS = {
  limited: ["At its limit", ""],
  held: ["Held: an input is late or bad", "warn"],
  safe: ["Safe output: an input is bad", "warn"],
  interlocked: ["Interlocked", "warn"],
  no_conclusion: ["Held: no rule fires", "warn"],
  tracking: ["Tracking its inner loop", ""],
};
const AMBIGUOUS_NUMBER = /^[-+]?[1-9]\d{0,2},\d{3}$/; // a decimal comma or a thousands separator
const DECIMAL_NUMBER = /^[-+]?(\d+[.,]?\d*|[.,]\d+)$/;

export function renderFaceplate(unit, template, loop) {
  const loopState = unit.loops[loop.name]; // null while the data is stale
  const signal = findSignal(template, loop.measurement);
  const measurement = unit.signals[loop.measurement];
  const setpoint = unit.signals[loop.setpoint_name];
  const { mode, output, status } = loopState ?? {};
  const [statusText, statusClass] = STATUS_CHIPS[status] ?? [];
  const hasOwnSetpoint = loopState && mode !== "cascade" && setpoint.value != null;
  const isRamping = hasOwnSetpoint && setpoint.value !== loopState.setpoint;
  const isWritten = unit.control === "taken" && unit.signals[loop.output]?.value !== null;
  const modes = loop.modes.map((name) => [name, capitalizeText(name)]);
  const bindCommand = (action) => (value) => runCommand(action, unit.name, loop.name, value);
  const access = requireRole("operator", Boolean(loopState));
  const modeSelector = renderSegments("Mode", modes, mode, bindCommand("mode"), access);
  return renderPanel(
    `Loop ${loop.name}`,
    statusText && h("span.chip.push", { class: statusClass }, statusText),
    h(
      ".readings",
      h("span", loop.measurement),
      renderValue(measurement, signal),
      renderGauge(measurement.value, signal.range ?? loop.setpoint_range, setpoint.value),
      h("span", "Set point", isRamping && h("span.muted", " (moving)")),
      renderValue(setpoint, signal),
      h("span", loop.output, loopState && !isWritten && h("span.muted", " (not written)")),
      renderValue({ value: output }, { unit: loop.output_unit, range: loop.output_range }),
      renderGauge(output, loop.output_range),
    ),
    h(".setting", h("span", "Mode"), modeSelector),
    mode !== "cascade" &&
      renderNumberEntry("Set point", loop.setpoint_range, bindCommand("setpoint"), access),
    mode === "manual" &&
      renderNumberEntry("Output", loop.output_range, bindCommand("output"), access),
  );
}

function renderGauge(value, [low, high], setpoint) {
  const toPercent = (position) =>
    `${(100 * Math.min(Math.max((position - low) / (high - low), 0), 1)).toFixed(1)}%`;
  if (value == null) return h(".gauge.bad");
  return h(
    ".gauge",
    h(".fill", { style: { width: toPercent(value) } }),
    setpoint != null && h(".pointer", { title: "Set point", style: { left: toPercent(setpoint) } }),
  );
}

/**
 * Render a form that passes a number to `onSubmit`, and is cleared if that resolves to true.
 * It uses a text input, because in some browsers a number input reads "1,5" as 15.
 */
export function renderNumberEntry(label, range, onSubmit, attributes, visibleLabel = label) {
  async function submitValue({ value }, form) {
    const text = value.trim();
    const decimalText = text.replace(",", ".");
    if (AMBIGUOUS_NUMBER.test(text)) {
      const choices = `${text.replace(",", "")} or ${decimalText}`;
      return showNotice(`${text} could be either: type ${choices}.`, "failure");
    }
    if (!DECIMAL_NUMBER.test(text)) {
      return showNotice(`${label} takes a plain number, such as 12.5.`, "failure");
    }
    if (await onSubmit(Number(decimalText))) form.reset();
  }
  const input = h("input", {
    name: "value",
    inputmode: "decimal",
    required: true,
    "aria-label": label,
    placeholder: range && range[1] < 1e9 && `${range[0]} to ${range[1]}`,
    ...attributes,
  });
  const children = [h("span", visibleLabel), input, h("button", attributes, "Set")];
  return Object.assign(renderForm(".setting", submitValue, children), { key: label });
}
