// Creation and reconciliation of elements. A string only ever becomes a text node or an attribute
// value, never markup.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const EVENT_HANDLERS = [
  "onclick",
  "onchange",
  "oninput",
  "onsubmit",
  "onload",
  "onpointermove",
  "onpointerdown",
];

/** Hyperscript: `h("td.number", {title: "optional attributes"}, "children")`. */
export function h(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return populateElement(document.createElement(tag || "div"), classes, content);
}

/** Like `h`, for an SVG element. */
export function createSvg(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return populateElement(document.createElementNS(SVG_NAMESPACE, tag), classes, content);
}

function populateElement(element, classes, content) {
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  const className = [...classes, attributes.class].filter(Boolean).join(" ");
  if (className) element.setAttribute("class", className);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "class" || value === false || value == null) continue;
    if (name === "style") Object.assign(element.style, value);
    else if (name === "key" || EVENT_HANDLERS.includes(name)) element[name] = value;
    else element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...content.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/**
 * Make `parent` contain `children`, changing only what differs, so that focus and input survive.
 * Elements with a `key` are matched by it, so a typed value never moves to another row.
 */
export function updateChildren(parent, ...children) {
  reconcileChildren(parent, [...h("", children).childNodes]);
}

function reconcileChildren(parent, newNodes) {
  const oldNodes = [...parent.childNodes];
  const keyedNodes = new Map(oldNodes.filter((node) => node.key != null).map((n) => [n.key, n]));
  const unkeyedNodes = oldNodes.filter((node) => node.key == null);
  const finalNodes = newNodes.map((newNode) => {
    const oldNode = newNode.key == null ? unkeyedNodes.shift() : keyedNodes.get(newNode.key);
    if (oldNode?.nodeName !== newNode.nodeName) return newNode;
    keyedNodes.delete(newNode.key);
    if (newNode.nodeType === Node.ELEMENT_NODE) updateElement(oldNode, newNode);
    else if (oldNode.data !== newNode.data) oldNode.data = newNode.data;
    return oldNode;
  });
  const retainedNodes = new Set(finalNodes);
  for (const node of oldNodes) if (!retainedNodes.has(node)) node.remove();
  let cursor = parent.firstChild;
  for (const node of finalNodes) {
    if (node === cursor) cursor = cursor.nextSibling;
    else parent.insertBefore(node, cursor);
  }
}

function updateElement(element, source) {
  for (const name of element.getAttributeNames()) {
    if (!source.hasAttribute(name)) element.removeAttribute(name);
  }
  for (const name of source.getAttributeNames()) {
    if (element.getAttribute(name) === source.getAttribute(name)) continue;
    // The content security policy blocks the `style` attribute, but not the CSSOM.
    if (name === "style") element.style.cssText = source.style.cssText;
    else element.setAttribute(name, source.getAttribute(name));
  }
  for (const name of EVENT_HANDLERS) {
    if (element[name] !== source[name]) element[name] = source[name];
  }
  reconcileChildren(element, [...source.childNodes]);
}
