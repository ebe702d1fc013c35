// The parts of the page that are text: totals, legends, verdicts, unsaved edits and messages.

import {number} from "./layers.js";

export const $ = (id) => document.getElementById(id);
const MESSAGE_MS = 6000;
let messageTimer;

/** Children that are strings become text, never markup. */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const swatch = (colour) => element("span", {className: "swatch", style: `background: ${colour}`});

function counted(classes, size) {
  const counts = new Int32Array(size);
  for (let row = 0; row < classes.length; row++) counts[classes[row]]++;
  return counts;
}

/** An `error` or a `notice` stays until the next action. */
export function say(text, kind = "") {
  clearTimeout(messageTimer);
  Object.assign($("message"), {textContent: text, hidden: !text, className: kind});
  if (text && !kind) messageTimer = setTimeout(() => say(""), MESSAGE_MS + 50 * text.length);
}

export function showReading(text, {left, top} = {}) {
  const box = Object.assign($("reading"), {textContent: text, hidden: !text});
  box.style.left = `${Math.max(4, Math.min(left + 14, innerWidth - box.offsetWidth - 4))}px`;
  box.style.top = `${top + 18 + box.offsetHeight < innerHeight ? top + 18 : top - box.offsetHeight - 12}px`;
}

/** `on` has the callbacks open, reason and remedy. */
export function showFields({fields, folder, drafts, homeless}, on) {
  const titles = fields.map(({name, crop, year, needs_a_look, unsaved}) => {
    const about = [crop, year].filter((word) => word && !name.includes(word)).join(" ");
    return `${unsaved ? "● " : ""}${needs_a_look ? "⚠ " : ""}${name}${about && `, ${about}`}${unsaved ? " (unsaved)" : ""}`;
  });
  const options = $("field").options;
  // A list that is rebuilt closes under the pointer, so it is left alone while it is right.
  if (options.length !== fields.length || fields.some((each, n) => options[n].text !== titles[n] || options[n].value !== each.folder)) {
    $("field").replaceChildren(...fields.map((each, n) => new Option(titles[n], each.folder)));
  }
  const others = fields.filter((each) => each.unsaved && each.folder !== folder);
  const links = others.map((each) => element("button", {onclick: () => on.open(each.folder)}, each.name));
  $("elsewhere").replaceChildren(...(links.length ? ["In other fields:", ...links] : []));
  $("homeless").querySelector("ul").replaceChildren(...homeless.map(({text}) => element("li", {}, text)));
  $("homeless").hidden = !homeless.length;
  $("unsaved").hidden = !(drafts.length || others.length || homeless.length);
  $("drafts").replaceChildren(...drafts.map((text) => element("li", {}, text)));
  $("drafts").scrollTop = $("drafts").scrollHeight;
}

export function showOutcome(field, on) {
  $("totals").replaceChildren(...Object.entries(field.totals).map(([title, now]) => {
    const before = field.saved_totals[title];
    const was = element("small", {}, before === now ? "" : `was ${before}`);
    return element("div", {}, element("dt", {}, title), element("dd", {}, now, was));
  }));
  $("basis").textContent = field.basis;
  $("weighing").textContent = field.weighing;
  const remedy = (each) => element("div", {}, each.text, " ", each.button ? element("button", {onclick: () => on.remedy(each)}, each.button) : "");
  $("warnings").replaceChildren(...field.warnings.map(({text, remedies}) => element("li", {}, text, ...remedies.map(remedy))));
  const counts = counted(field.reason, field.reasons.length);
  const present = [...counts.keys()].filter((n) => counts[n]).sort((a, b) => counts[b] - counts[a]);
  $("reasons").replaceChildren(...present.map((n) => {
    const {name, explanation, colour} = field.reasons[n];
    const properties = {title: explanation, value: name, onclick: () => on.reason(n)};
    return element("button", properties, swatch(colour), name, element("b", {}, number(counts[n])));
  }));
}

/** With `onClass`, the entries are buttons that select their records. */
export function showLegend(id, {classes, key, unit}, onClass) {
  const counts = counted(classes, key.length);
  const entries = key.flatMap(({label, colour}, n) => {
    if (!counts[n]) return [];
    return element(onClass ? "button" : "span", {onclick: onClass && (() => onClass(n))}, swatch(colour), label);
  });
  $(id).replaceChildren(...(unit ? [element("span", {}, unit === "h" ? "hours from the start" : unit)] : []), ...entries);
}

export function showScaleBar(metresPerPx, {name, size}) {
  const most = 90 * metresPerPx / size, power = 10 ** Math.floor(Math.log10(most));
  const length = power * [5, 2, 1].find((step) => step * power <= most);
  $("scale-bar").textContent = `${length.toLocaleString("en")} ${name}`;
  $("scale-bar").style.width = `${length * size / metresPerPx}px`;
}
