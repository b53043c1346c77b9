// What is shown is in the address, as #view/item?options, so that reload, Back and a link all keep it.

export function address() {
  const [, view, item, options] = location.hash.match(/^#?([^/?]*)(?:\/([^?]*))?(?:\?(.*))?$/s);
  return { view, item: item ? decoded(item) : null, options: Object.fromEntries(new URLSearchParams(options)) };
}

export function addressOf(view, item = null, options = {}) {
  const given = new URLSearchParams(Object.entries(options).filter(([, value]) => value)).toString();
  return `#${view}${item ? `/${encodeURIComponent(item)}` : ""}${given && `?${given}`}`;
}

function decoded(item) {
  try {
    return decodeURIComponent(item);
  } catch {
    return item; // typed by hand, with a stray %
  }
}
