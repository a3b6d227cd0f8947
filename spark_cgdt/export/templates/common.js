"use strict";
const BRIEF_VALUES = 8;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const hasClasses = data.classes.length > 0;
// The tree in view, with its nodes linked.
let nodes = [], root = null;

function chooseTree(place) {
  nodes = data.trees[place].map((node) => ({ ...node, children: [], depth: 0 }));
  const numbered = new Map(nodes.map((node) => [node.id, node]));
  for (const node of nodes.slice(1)) {
    node.parent = numbered.get(node.parent);
    node.parent.children.push(node);
    node.depth = node.parent.depth + 1;
  }
  root = nodes[0];
}

function depthFirst(isOpen) {
  const listed = [];
  for (const waiting = [root]; waiting.length; ) {
    const next = waiting.pop();
    listed.push(next);
    if (isOpen(next)) for (const child of [...next.children].reverse()) waiting.push(child);
  }
  return listed;
}

// Returns the inner nodes with the most rows whose children, with the root, are at most so many.
function heaviest(most, deepest = Infinity) {
  const opened = new Set();
  let shown = 1;
  for (const node of [...nodes].sort((one, other) => other.rows - one.rows)) {
    if (node === root || (opened.has(node.parent) && node.depth < deepest && shown + node.children.length <= most)) {
      opened.add(node);
      shown += node.children.length;
    }
  }
  return opened;
}

// Strings become text nodes, so a name or a value can never be markup.
function make(tag, className, ...content) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...content);
  return element;
}

function drawn(tag, attributes, ...content) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...content);
  return element;
}

function button(className, text, onclick) {
  return Object.assign(make("button", className, text), { onclick });
}

const whole = (n) => n.toLocaleString("en");
const counted = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const chosenClass = () => (hasClasses ? Number(byId("class").value) : 0);

// A node's shares are (class, probability, its text), the prediction first. In regression there is one, whose
// "probability" is the prediction's place among the usual ones.
const shareOf = (node, place) => node.shares.find((share) => share[0] === place) ?? [place, 0, "0.0%"];
const answerOf = (node) => (hasClasses ? data.classes[node.shares[0][0]] : node.shares[0][2]);

function coloured(tag, place) {
  const element = make(tag);
  element.style.background = data.colours[place];
  return element;
}

const inBar = (node) => [...node.shares]
  .sort((one, other) => one[0] - other[0])
  .map(([place, share, text]) => [place, Math.min(Math.max(share, 0), 1), text]);

function classBar(node) {
  return make("span", "bar", ...inBar(node).map(([place, share, text]) => {
    const part = coloured("span", place);
    part.style.width = `${100 * share}%`;
    part.title = `${data.classes[place] ?? ""} ${text}`;
    return part;
  }));
}

// Conditions name the values that they include: a list of ranges, or spans of a column's categories.

function itemsOf(condition) {
  if (!condition.items) {
    const { values, ranks } = data.columns[condition.column], bins = [];
    for (const [start, stop] of condition.spans) for (let bin = start; bin < stop; bin++) bins.push(bin);
    condition.items = bins.sort((one, other) => ranks[one] - ranks[other]).map((bin) => values[bin]);
  }
  return condition.items;
}

// Returns strings, and in place of a long list's end whatever `more` makes of it. Items with `wanted` come first.
function spelled(number, more, { amongOthers = false, wanted = "" } = {}) {
  const condition = data.conditions[number], { name, values } = data.columns[condition.column];
  let items = itemsOf(condition);
  if (items.length === 1) return [values ? `${name} is ${items[0]}` : items[0]];
  const [start, comma, end] = values ? [`${name} in {`, ", ", "}"] : amongOthers ? ["(", " or ", ")"] : ["", " or ", ""];
  if (items.length <= BRIEF_VALUES + 1) return [start + items.join(comma) + end];
  const matches = (item) => item.toLowerCase().includes(wanted);
  items = [...items.filter(matches), ...items.filter((item) => !matches(item))];
  return [start + items.slice(0, BRIEF_VALUES).join(comma) + comma, more(items.slice(BRIEF_VALUES), comma), end];
}

const inBrief = (rest) => `... ${whole(rest.length)} more`;
const testOf = (node) => (node.parent ? spelled(node.test, inBrief).join("") : "All rows");

function toOpen(rest, comma) {
  return button("link", inBrief(rest), (event) => {
    event.stopPropagation();
    const opened = Object.assign(make("span", "", rest.join(comma)), { tabIndex: -1 });
    event.target.replaceWith(opened);
    opened.focus();
  });
}
