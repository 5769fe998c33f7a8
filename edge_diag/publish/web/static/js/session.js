// The login, and actions that need a role. The service enforces roles; this module only prompts.

import { deleteResource, getJson, postJson } from "./api.js";
import { renderField } from "./controls.js";
import { showDialog, showNotice } from "./dialogs.js";
import { h } from "./dom.js";
import { formatDateTime } from "./format.js";
import { getServiceTime } from "./plant.js";

const COMMAND_TTL_S = 5; // a command delayed by a network fault must not act afterwards
const ROLES = ["viewer", "operator", "engineer"];

/** `role` is undefined until the service has responded, and null without read access. */
export const session = { user: null, role: undefined, onChange() {} };

let pendingLogin = null;
let expiredAt_s = null; // when a session ended without a logout from this screen

/** Load the user and role. Without read access, resolve only after a login. */
export async function refreshSession() {
  const { user, role } = await getJson("session");
  const hasChanged = user !== session.user || role !== session.role;
  if (user) expiredAt_s = null;
  else if (session.user) expiredAt_s = getServiceTime();
  Object.assign(session, { user, role });
  if (hasChanged) session.onChange();
  if (role === null) await logIn();
}

export async function logIn() {
  const renderInput = (name, attributes) => h("input", { name, required: true, ...attributes });
  const isBlind = session.role === null;
  pendingLogin ??= showDialog({
    title: "Log in",
    submitText: "Log in",
    isCancellable: !isBlind,
    body: [
      isBlind && h("p.blind", h("b", "This screen is blind. "), describeBlindScreen()),
      renderField(
        "User",
        renderInput("user", { autocomplete: "username", autocapitalize: "none" }),
      ),
      renderField(
        "Password",
        renderInput("password", { type: "password", autocomplete: "current-password" }),
      ),
    ],
    validate: ({ user, password }) => postJson("session", { user: user.trim(), password }),
  }).finally(() => (pendingLogin = null));
  if (await pendingLogin) await refreshSession();
}

export async function logOut() {
  await deleteResource("session");
  session.user = null;
  await refreshSession();
}

export function describeBlindScreen() {
  const cause = expiredAt_s ? `Its session ended at ${formatDateTime(expiredAt_s)}. ` : "";
  return `${cause}It shows no alarms and no values until someone logs in.`;
}

/**
 * Return the attributes of a control that needs `role`.
 * Without a login the control stays enabled, so that a click prompts for one.
 */
export function requireRole(role, isEnabled = true) {
  if (session.user && ROLES.indexOf(session.role) < ROLES.indexOf(role)) {
    return { disabled: true, title: `This needs the ${role} role.` };
  }
  return { disabled: !isEnabled };
}

/** Run `action` after a login. Resolve to its result, or show its error and resolve to null. */
export async function runAction(action) {
  try {
    if (!session.user) await logIn();
    return session.user ? await action() : null;
  } catch (error) {
    showNotice(error.message, "failure");
    if (error.status === 401) await refreshSession();
    return null;
  }
}

export function postCommand(action, unit, target, value) {
  const expires_s = getServiceTime() + COMMAND_TTL_S;
  return postJson("commands", { action, unit, target, value, expires_s });
}

export const runCommand = (...parameters) => runAction(() => postCommand(...parameters));
