// The report's data, and what the other parts share. The scripts are joined into one module, in the
// order that embed.cmake gives. Text from a model only ever becomes a text node.

const report = JSON.parse(document.getElementById("data").textContent);
// Gravest first. An alert calls for a look.
const ALERTS = report.changesPass ? ["finding", "gap", "change"] : ["finding", "change", "gap"];
const TONES = [...ALERTS, "neutral", "ok"];

// What is shown. `row` is a number, and it or `entry` may be undefined.
const view = { step: 0, entry: undefined, row: undefined };

const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const ownRow = (entry) => entry.rows?.at(-1);
const nameOf = (entry) => entry.label ?? entry.name;
const entriesOfStep = () => report.entries.filter((entry) => entry.step === view.step);
// Infinity comes as "inf", and what was not measured as null.
const measureOf = (entry, i) => (entry.measures[i] === "inf" ? Infinity : entry.measures[i]);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const quiet = (text) => html("span", { class: "quiet" }, text);
const badge = (tone, text) => html("span", { class: `badge ${tone}` }, text);

function replace(element, ...children) {
  element.replaceChildren();
  fill(element, {}, children);
}

// A report with no graph lists its entries.
if (!report.rows.length) {
  const rowOfName = new Map();
  for (const entry of report.entries) {
    if (!rowOfName.has(entry.name)) {
      rowOfName.set(entry.name, report.rows.length);
      report.rows.push({ text: entry.name, place: entry.subject });
    }
    entry.rows = [rowOfName.get(entry.name)];
  }
}

report.rows.forEach((row, number) => {
  row.operands = [...new Set(row.operands)];
  for (const operand of row.operands) (report.rows[operand].users ??= []).push(number);
});

// By row, the gravest entry of this step that is about it.
let marks = [];

function markRows() {
  marks = [];
  const gravity = (entry) => (entry ? TONES.indexOf(entry.tone) : TONES.length);
  for (const entry of entriesOfStep())
    for (const row of entry.rows ?? [])
      if (gravity(entry) < gravity(marks[row])) marks[row] = entry;
}

// A finding's other rows were not judged themselves.
function verdictAt(row) {
  const entry = marks[row];
  if (!entry) return "";
  if (entry.tone !== "finding" || ownRow(entry) === row) return entry.verdict;
  return entry.site?.row === row ? "cause" : "suspect";
}
