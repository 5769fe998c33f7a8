// Panels that start training, from unlabelled history or from labels, and show its summary.

import { renderButton, renderField, renderForm, renderPanel, renderTable } from "../controls.js";
import { h } from "../dom.js";
import { formatDateTime, formatDuration } from "../format.js";
import { buildPageUrl } from "../plant.js";
import { startJob } from "./job_monitor.js";

const includesState = (states, state) =>
  states.some((other) => other.toLowerCase() === state.toLowerCase());

/** `interval` is the initial value of the form, or null if history is empty. */
export function renderHistoryTrainingPanel(template, interval, monitor) {
  const title = "Train on history";
  if (!interval) return renderPanel(title, null, h("p.muted", "Nothing is recorded yet."));
  const renderTimeInput = (name, time_s) => {
    const value = formatDateTime(time_s).replace(" ", "T");
    return h("input", { type: "datetime-local", name, value, step: 1, required: true });
  };
  function startTraining({ start, end }) {
    const [start_s, end_s] = [start, end].map((text) => Date.parse(text) / 1000);
    startJob("train", { template: template.name, method: "unlabelled", start_s, end_s });
  }
  const lostFaults = template.states.filter((state) => !template.normal.includes(state));
  const attributes = { class: !template.model && "primary", ...monitor.startAttributes };
  const form = renderForm(
    ".stack",
    startTraining,
    h(
      "p.muted.small",
      "No label is needed. Choose a time of mostly normal operation, with its usual loads. ",
      lostFaults.length > 0 && `The new model will not name ${lostFaults.join(", ")}.`,
    ),
    renderField("From", renderTimeInput("start", interval.start_s)),
    renderField("To", renderTimeInput("end", interval.end_s)),
    h(".row", h("button", attributes, "Learn normal operation")),
  );
  return renderPanel(title, null, form);
}

export function renderLabelTrainingPanel(template, labels, monitor) {
  const title = "Train on labels";
  const states = [...new Set(labels.map((label) => label.state))];
  if (!states.length) {
    const link = h("a", { href: buildPageUrl("history", { unit: template.units[0] }) }, "History");
    const text = "Nothing has a label yet. To have a fault named, label an interval of it in ";
    return renderPanel(title, null, h("p.muted", text, link, "."));
  }

  function renderMethod(method, text, note) {
    function startTraining({ target }) {
      const checkboxes = target.closest(".panel").querySelectorAll(":checked");
      const normal = [...checkboxes].map((checkbox) => checkbox.value);
      startJob("train", { template: template.name, method, normal });
    }
    const attributes = { class: method === "add" && "primary", ...monitor.startAttributes };
    return h(".choice", renderButton(text, startTraining, attributes), h("p.muted.small", note));
  }

  const lostStates = template.states.filter((state) => !includesState(states, state));
  const lostText = lostStates.length ? `, and not ${lostStates.join(", ")}` : "";
  const headers = ["Intervals", "Length", "No fault"].map((text) => [text, "number"]);
  const rows = states.map((state) => renderStateRow(state, labels, template));
  const body = h(
    ".stack",
    h(".scroll", renderTable(["Label", ...headers], rows)),
    template.model &&
      renderMethod(
        "add",
        "Add the labels to the active model",
        `${template.model} keeps every state that it knows, and learns these too.`,
      ),
    renderMethod(
      "afresh",
      "Train afresh on the labels",
      `Normal operation needs a label too. The new model knows only these states${lostText}.`,
    ),
  );
  return renderPanel(title, null, body);
}

function renderStateRow(state, labels, template) {
  const stateLabels = labels.filter((label) => label.state === state);
  const duration_s = stateLabels.reduce((sum, label) => sum + label.end_s - label.start_s, 0);
  const checkbox = h("input", {
    type: "checkbox",
    value: state,
    checked: includesState(template.normal.length ? template.normal : ["normal"], state),
    "aria-label": `${state} is no fault`,
  });
  const cells = [stateLabels.length, formatDuration(duration_s), checkbox];
  return h("tr", { key: state }, h("td", state), cells.map((cell) => h("td.number", cell)));
}

export const renderTrainingWarnings = ({ warnings = [] }) =>
  warnings.map((text) => h("p", h("span.chip.warn", "Warning"), " ", text));

/** Render the intervals that training found suspect, and a form that retrains with some kept. */
export function renderSuspectIntervals(template, result, monitor) {
  const { suspect_intervals: intervals = [], start_s, end_s } = result;
  if (!intervals.length) return null;
  function retrainModel(fields) {
    const keep = Object.keys(fields).map(Number);
    startJob("train", { template: template.name, method: "unlabelled", start_s, end_s, keep });
  }
  const rows = intervals.map(({ start, end, signals, excluded }, index) => {
    const attributes = { name: index + 1, checked: !excluded, "aria-label": `Keep ${start}` };
    return h(
      "tr",
      [start, end, signals.join(", ")].map((text) => h("td", text)),
      h("td.tight", excluded ? "Left out" : "Kept"),
      h("td.number", h("input", { type: "checkbox", ...attributes })),
    );
  });
  const headers = ["From", "To", "Deviating signals", "In training", ["Normal", "number"]];
  const form = renderForm(
    ".stack.training-summary",
    retrainModel,
    h("h3", "Suspect intervals"),
    h(".scroll", renderTable(headers, rows)),
    h(
      ".row",
      h("span.muted.small", "Tick those that were normal operation after all."),
      h("button.push", monitor.startAttributes, "Train again"),
    ),
  );
  return Object.assign(form, { key: result.model });
}

export function renderTrainingSummary({ lines = [], notes = [] }) {
  if (!lines.length && !notes.length) return null;
  return h(
    "section.stack.training-summary",
    { "aria-label": "Training summary" },
    h("h3", "Training summary"),
    h("pre", lines.join("\n")),
    notes.length > 0 && h("ul.muted", notes.map((note) => h("li", note))),
  );
}
