// Generic elements that all pages use.

import { h } from "./dom.js";

export const renderPanel = (title, headerContent, ...body) =>
  h("section.panel", h("header", h("h2", title), headerContent), body);

export const renderPlaceholder = (text) => h("p.empty", text);

export const renderButton = (text, onclick, attributes = {}) =>
  h("button", { type: "button", onclick, ...attributes }, text);

export const renderField = (label, control) => h("label.field", label, control);

/** Render a segmented control. Each of `options` is `[value, text]`. */
export function renderSegments(label, options, selectedValue, onSelect, attributes = {}) {
  const buttons = options.map(([value, text]) =>
    renderButton(text, () => onSelect(value), {
      "aria-pressed": String(value === selectedValue),
      ...attributes,
    }),
  );
  return h(".segments", { role: "group", "aria-label": label }, buttons);
}

/** Render a drop-down list. Each of `options` is `[value, text]`. */
export function renderSelect(label, options, selectedValue, onSelect) {
  return h(
    "select",
    { "aria-label": label, onchange: (event) => onSelect(event.target.value) },
    options.map(([value, text]) => h("option", { value, selected: value === selectedValue }, text)),
  );
}

/** `onSubmit` receives the form's fields by name, and the form element. */
export function renderForm(selector, onSubmit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    onSubmit(Object.fromEntries(new FormData(event.target)), event.target);
  };
  return h(`form${selector}`, { onsubmit, autocomplete: "off" }, children);
}

/** Each of `headers` is a text, or `[text, className]`. */
export function renderTable(headers, rows) {
  const headerCells = headers.map((header) =>
    Array.isArray(header) ? h("th", { class: header[1] }, header[0]) : h("th", header),
  );
  return h("table", h("thead", h("tr", headerCells)), h("tbody", rows));
}

/** Render `[name, value]` pairs as a description list. Falsy entries are skipped. */
export function renderProperties(entries) {
  const items = entries
    .filter(Boolean)
    .map(([name, value]) => h("", h("dt", name), h("dd", value)));
  return h("dl.properties", items);
}

/**
 * Discard the second click of a double click, except on buttons marked `data-repeatable`.
 * The first click may remove a row or close a dialog, and the second would then operate whichever
 * button is now under the pointer.
 */
export function suppressDoubleClicks() {
  const onClick = (event) => {
    if (event.detail < 2 || !event.target.closest("button:not([data-repeatable])")) return;
    event.preventDefault();
    event.stopPropagation();
  };
  document.addEventListener("click", onClick, { capture: true });
}
