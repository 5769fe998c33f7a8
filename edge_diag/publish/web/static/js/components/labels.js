// Labelling an interval of history with the name of its state.

import { buildUnitPath, postJson } from "../api.js";
import { renderForm } from "../controls.js";
import { showDialog, showNotice } from "../dialogs.js";
import { h } from "../dom.js";
import { formatCount, formatInterval } from "../format.js";
import { requireRole, runAction } from "../session.js";

const MAX_LISTED_LABELS = 5;

/** Render the state names in use as suggestions, so that a state does not get two spellings. */
export function renderStateSuggestions(template, labels = []) {
  const names = new Set([...template.states, ...labels.map((label) => label.state)]);
  if (!template.normal.length) names.add("normal");
  const options = [...names].map((value) => h("option", { value }));
  return h("datalist", { id: "states" }, options);
}

export const renderStateInput = (attributes) =>
  h("input", { list: "states", maxlength: 64, placeholder: "Name of the state", ...attributes });

export function renderLabelList(labels) {
  const omittedCount = labels.length - MAX_LISTED_LABELS;
  return h(
    "ul",
    labels
      .slice(0, MAX_LISTED_LABELS)
      .map((label) => h("li", h("b", label.state), `, ${formatInterval(label)}`)),
    omittedCount > 0 && h("li", `and ${omittedCount} more`),
  );
}

/**
 * Post a request that adds labels. If it would overwrite others, let the user keep or replace them.
 * Resolve to the response, or to null if the user cancels.
 */
export async function postLabels(path, body, resolution = {}) {
  try {
    return await postJson(path, { ...body, ...resolution });
  } catch (error) {
    const { labels, revision } = error.body ?? {};
    if (!labels) throw error;
    const renderOption = (value, text, checked) =>
      h("label.row", h("input", { type: "radio", name: "choice", value, checked }), text);
    const fields = await showDialog({
      title: `This overlaps ${formatCount(labels.length, "existing label")}`,
      body: [
        renderLabelList(labels),
        renderOption("keep", "Keep them, and label only the rest", true),
        renderOption("replace", "Replace them where they overlap", false),
      ],
      submitText: "Label",
    });
    if (!fields) return null;
    const shouldKeep = fields.choice === "keep";
    return postLabels(path, body, shouldKeep ? { keep_existing: true } : { revision });
  }
}

/** `getInterval` is called on submission, and may be asynchronous. Null disables the form. */
export function renderLabelForm(unit, getInterval, onLabelled) {
  async function submitLabel({ state }, form) {
    const response = await runAction(async () => {
      const { start_s, end_s } = await getInterval();
      return postLabels(buildUnitPath(unit, "labels"), { start_s, end_s, state });
    });
    if (!response) return;
    if (!response.labels) return showNotice("All of it has a label already.", "failure");
    showNotice(`Labelled as ${state.trim()}. Train under Models to teach it to the service.`);
    form.reset();
    await onLabelled();
  }
  const access = requireRole("engineer", Boolean(getInterval));
  const input = renderStateInput({
    name: "state",
    required: true,
    "aria-label": "State",
    ...access,
  });
  return renderForm(".row", submitLabel, input, h("button.primary", access, "Label"));
}
