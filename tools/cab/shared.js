// What the page's parts share: making elements, and numbers in the operator's units.

export const POUND_KG = 0.45359237;
const FOOT_M = 0.3048;
const ACRE_HA = 0.40468564224;

export const element = (id) => document.getElementById(id);

/** Children that are strings stay text, whatever they hold. */
export function make(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** A list's row: a title, a line about it, and its buttons. With `onclick` it is a button itself. */
export function row(title, about, buttons = [], onclick = null) {
  const texts = [make("span", {}, title), make("small", {}, about)];
  const main = onclick ? make("button", { type: "button", onclick }, ...texts) : make("div", {}, ...texts);
  return make("li", {}, main, ...buttons);
}

/** Brings a list up to date. Rows that stay in place are kept, so that no tap on one is lost. */
export function fill(id, rows) {
  const list = element(id);
  const shape = (each) => each.dataset.key + [...each.children].slice(1).map((button) => button.outerHTML);
  rows.forEach((fresh, place) => {
    const old = list.children[place];
    if (!old) list.append(fresh);
    else if (shape(old) !== shape(fresh) || old.firstChild.ariaPressed !== fresh.firstChild.ariaPressed) old.replaceWith(fresh);
    else {
      [...old.firstChild.children].forEach((line, at) => setText(line, fresh.firstChild.children[at].textContent));
      [...old.children].forEach((part, at) => (part.onclick = fresh.children[at].onclick));
    }
  });
  while (list.children.length > rows.length) list.lastChild.remove();
}

export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

export const usesUsUnits = () => localStorage.getItem("units") === "us";

export function units(field) {
  if (!usesUsUnits()) return { mass: "t", kg: 1000, area: "ha", ha: 1, digits: 1, length: "m", m: 1 };
  const [mass, kg] = field.bushel_kg ? ["bu", field.bushel_kg] : ["lb", POUND_KG];
  return { mass, kg, area: "ac", ha: ACRE_HA, digits: 0, length: "ft", m: FOOT_M };
}

export function number(value, digits) {
  const style = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return value === null ? "–" : value.toLocaleString([], style);
}

export function widthText(widthM) {
  const { length, m } = units({});
  return `${(widthM / m).toLocaleString([], { maximumFractionDigits: 2 })} ${length}`;
}

export function agoText(seconds) {
  if (seconds < 100) return `${Math.round(seconds)} s ago`;
  return seconds < 6000 ? `${Math.round(seconds / 60)} min ago` : `${Math.round(seconds / 3600)} h ago`;
}
