// Transient notices and modal dialogs.

import { renderButton, renderForm } from "./controls.js";
import { h } from "./dom.js";

const NOTICE_DURATION_MS = { success: 4000, failure: 10000 };

/** `kind` is "success" or "failure". */
export function showNotice(text, kind = "success") {
  const container = document.getElementById("notices");
  const notice = h(".notice", { class: kind, onclick: () => notice.remove() }, text);
  for (const other of [...container.children]) if (other.textContent === text) other.remove();
  container.append(notice);
  setTimeout(() => notice.remove(), NOTICE_DURATION_MS[kind]);
}

/**
 * Show a modal form. Resolve to its fields, or to null if it is cancelled.
 * If `validate(fields)` throws, the dialog stays open and shows the error's message.
 */
export function showDialog({ title, body, submitText, validate, isCancellable = true }) {
  return new Promise((resolve) => {
    let result = null;
    const errorText = h("p.error", { role: "alert", hidden: true });
    async function submitForm(fields) {
      try {
        await validate?.(fields);
        result = fields;
        dialog.close();
      } catch (error) {
        Object.assign(errorText, { textContent: error.message, hidden: false });
      }
    }
    const buttons = h(
      ".row",
      isCancellable && renderButton("Cancel", () => dialog.close()),
      h("button.primary", submitText),
    );
    const form = renderForm(".stack", submitForm, h("h1", title), body, errorText, buttons);
    const dialog = h("dialog", { "aria-label": title }, form);
    dialog.onclose = () => {
      if (!isCancellable && !result) return dialog.showModal();
      dialog.remove();
      resolve(result);
    };
    document.body.append(dialog);
    dialog.showModal();
  });
}

/** Resolve to a truthy value if the user confirms. `warning` is shown before `text`. */
export function confirmAction(title, text, submitText, warning = "") {
  const body = [warning && h("p.warning", warning), h("p", text)];
  return showDialog({ title, body, submitText });
}
