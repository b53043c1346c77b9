// Build elements, and bring the page up to date without disturbing whoever is using it.
// A string only ever becomes a text node, so nothing in a conversation can become markup.

const SVG_TAGS = new Set(["svg", "g", "path", "line", "rect", "circle", "text", "title"]);
const HANDLERS = ["onchange", "onclick", "oninput", "onkeydown", "onsubmit"];

/**
 * h("p.note", {title: "…"}, "text", child).
 * `key` names an item of a list from one render to the next, and `value` is what a field must hold.
 */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "key" || HANDLERS.includes(name)) element[name] = value;
    else if (name === "value") element.wanted = value;
    else if (name.startsWith("aria-") && value != null) element.setAttribute(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodes(children));
  fill(element, element.wanted);
  return element;
}

/** Make the children of `parent` look like `children`, keeping every node that can be kept. */
export function patch(parent, ...children) {
  const spare = new Map();
  for (const node of parent.childNodes) spare.set(identity(node), [...(spare.get(identity(node)) ?? []), node]);
  const wanted = nodes(children).map((fresh) => {
    const old = spare.get(identity(fresh))?.shift();
    return old ? update(old, fresh) : fresh;
  });
  for (const node of [...spare.values()].flat()) node.remove();

  // Moving a node drops its focus and selection, so the others move around it.
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next || (node.parentNode === parent && isInUse(node))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(old, fresh) {
  if (old instanceof Text) {
    if (fresh.data.startsWith(old.data)) {
      if (fresh.length > old.length) old.appendData(fresh.data.slice(old.length));
    } else if (!isSelected(old)) old.data = fresh.data;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value && name !== "open") old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = fresh[name];
  patch(old, ...fresh.childNodes);
  fill(old, fresh.wanted);
  return old;
}

function fill(field, value) {
  if (value === undefined) return;
  if (field instanceof HTMLOptionElement) field.setAttribute("value", value);
  else if (field.value !== value) field.value = value;
}

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : new Text(child)));
}

const identity = (node) => `${node.nodeName} ${node.key ?? node.classList?.[0] ?? ""}`;
const isSelected = (node) => !getSelection().isCollapsed && getSelection().containsNode(node, true);
const isInUse = (node) => node.contains(document.activeElement) || isSelected(node);
