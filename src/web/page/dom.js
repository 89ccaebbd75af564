// Builds elements, and brings the document in line with them. Strings only ever become text nodes and attribute values.

/** @type {WeakMap<EventTarget, Handlers>} */
const handlersOf = new WeakMap();

/** @param {Event} event */
function dispatch(event) {
  const handlers = /** @type {Record<string, (event: Event) => void>} */ (
    handlersOf.get(/** @type {EventTarget} */ (event.currentTarget))
  );
  handlers?.[event.type]?.(event);
}

/** @param {Element} element @param {Handlers} handlers */
function listen(element, handlers) {
  handlersOf.set(element, handlers);
  for (const type of Object.keys(handlers)) element.addEventListener(type, dispatch, { passive: false });
}

/** @param {Element} element @param {string} name @param {string} value */
function assign(element, name, value) {
  // The Content-Security-Policy refuses style attributes, but not the style object.
  if (name === "style") /** @type {HTMLElement} */ (element).style.cssText = value;
  else element.setAttribute(name, value);
}

/** @param {Element} element @param {Child} child */
function adopt(element, child) {
  if (Array.isArray(child)) for (const each of child) adopt(element, each);
  else if (child instanceof Node) element.append(child);
  else if (child || child === 0) element.append(String(child));
}

/** @param {Element} element @param {Attributes} attributes @param {Child} children */
function fill(element, { on, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== null && value !== undefined) {
      assign(element, name, value === true ? "" : String(value));
    }
  }
  if (on) listen(element, on);
  adopt(element, children);
  return element;
}

/** An HTML element. @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** An SVG element. @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {Element} old @param {Element} next */
function patchElement(old, next) {
  for (const name of old.getAttributeNames()) if (!next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) assign(old, name, value);
  listen(old, handlersOf.get(next) ?? {});
  const value = next instanceof HTMLSelectElement ? next.value : next.getAttribute("value");
  patchChildren(old, next);
  if (old instanceof HTMLInputElement) old.checked = next.hasAttribute("checked");
  if ((old instanceof HTMLInputElement || old instanceof HTMLSelectElement) && value !== null && old.value !== value) {
    old.value = value;
  }
}

/** @param {Element} parent @param {Element} model */
function patchChildren(parent, model) {
  const wanted = [...model.childNodes];
  wanted.forEach((next, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(next);
    else if (old.nodeName !== next.nodeName) old.replaceWith(next);
    else if (old instanceof Element && next instanceof Element) patchElement(old, next);
    else if (old.nodeValue !== next.nodeValue) old.nodeValue = next.nodeValue;
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/**
 * Changes only what differs, so that a live update keeps selected text and scroll positions. The focus follows its
 * element's `data-key`, so that it stays on a finding that moves in the list.
 * @param {Element} root @param {Child} children
 */
export function patch(root, children) {
  const key = document.activeElement?.getAttribute("data-key");
  patchChildren(root, h("div", {}, children));
  if (key && document.activeElement?.getAttribute("data-key") !== key) {
    /** @type {HTMLElement | null} */ (root.querySelector(`[data-key="${CSS.escape(key)}"]`))?.focus({
      preventScroll: true,
    });
  }
}
