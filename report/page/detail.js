// The list of what to look at, and all that is known of the chosen entry.

const FEW = 6; // a group of up to so many starts open
const BATCH = 200; // so many of a long list are drawn at a time

// Entries with one cause, reason or kind of change are one fact, and lie together.
function groupsOf(entries) {
  const groups = new Map();
  for (const tone of ALERTS)
    for (const entry of entries.filter((each) => each.tone === tone)) {
      const key = entry.group ? tone + entry.group : entry;
      if (!groups.has(key)) groups.set(key, []);
      groups.get(key).push(entry);
    }
  return [...groups.values()];
}

const groups = report.listsAll ? report.entries.map((entry) => [entry]) : groupsOf(report.entries);
const agenda = groups.flat();
const agendaButtons = new Map();

// What `draw` makes of the first items, and a button that draws the next.
function inBatches(items, draw) {
  const rest = items.slice(BATCH);
  const onclick = () => {
    const drawn = inBatches(rest, draw);
    more.replaceWith(...drawn);
    drawn[0].focus();
  };
  const more = html("button", { class: "quiet", onclick }, `Show more of ${count(rest.length)}`);
  return [...items.slice(0, BATCH).map(draw), ...(rest.length ? [more] : [])];
}

const stepOf = (entry) => report.steps > 1 && quiet(`${report.series}\u00a0${report.stepNumbers[entry.step]}`);

function agendaButton(entry, remark) {
  const name = html("code", {}, nameOf(entry));
  const parts = [badge(entry.tone, entry.verdict), name, stepOf(entry), remark && quiet(remark)];
  agendaButtons.set(entry, html("button", { onclick: () => choose(entry) }, parts));
  return agendaButtons.get(entry);
}

function remarkOn({ causeNoun, causeClass }) {
  return causeNoun === "pattern" ? `pattern: ${causeClass}` : causeClass;
}

function agendaGroup(group) {
  const [first] = group;
  if (group.length === 1) return agendaButton(first, remarkOn(first));
  const why = first.cause ? `with one ${first.causeNoun}: ${first.causeClass}` : first.group;
  return html(
    "details",
    group.length <= FEW ? { open: "" } : {},
    html("summary", {}, badge(first.tone, count(group.length)), " ", why),
    inBatches(group, (entry) => agendaButton(entry)),
  );
}

function drawAgenda() {
  replace(byId("agenda"), inBatches(groups, agendaGroup));
  byId("agenda").hidden = agenda.length < 2;
  byId("agenda").classList.toggle("long", agenda.length > FEW);
}

function markAgenda() {
  const list = byId("agenda");
  list.querySelector("[aria-current]")?.removeAttribute("aria-current");
  const button = agendaButtons.get(view.entry);
  if (!button) return;
  button.setAttribute("aria-current", "true");
  button.closest("details")?.setAttribute("open", "");
  const top = button.getBoundingClientRect().top - list.getBoundingClientRect().top;
  if (top < 0 || top + button.offsetHeight > list.clientHeight)
    list.scrollTop += top - list.clientHeight / 2;
}

function hunkOf({ title, note, before, after }) {
  const side = (tone, heading, lines) => {
    const shown = lines.length ? inBatches(lines, (line) => html("pre", {}, line)) : quiet("(nothing)");
    return html("div", { class: tone }, html("p", { class: "quiet" }, heading), shown);
  };
  return html(
    "div",
    {},
    title && html("h3", {}, title),
    html("div", { class: "sides" }, side("finding", "before", before), side("ok", "after", after)),
    html("p", { class: "quiet" }, note),
  );
}

function headingOf(entry, row) {
  const name = entry?.name ?? row.name;
  const title = entry ? nameOf(entry) : (row.label ?? row.op);
  const figures = report.measures.map(({ name: measure }, i) => {
    const value = entry && measureOf(entry, i);
    if (typeof value !== "number") return undefined;
    return quiet(`${measure} ${value === Infinity ? "∞" : value && value.toPrecision(3)}`);
  });
  return html(
    "h2",
    {},
    entry ? badge(entry.tone, entry.verdict) : report.unmarked && badge("plain", report.unmarked),
    html("span", {}, title),
    name && name !== title && quiet(`'${name}'`),
    row?.op && row.place && quiet(row.place),
    entry && stepOf(entry),
    figures,
  );
}

function causeOf({ causeNoun, causeClass, cause, site }) {
  const where = site && [
    html("p", {}, "It fits only this node: ", quiet(site.place)),
    html("pre", {}, site.text),
  ];
  const noun = causeNoun === "pattern" ? "Pattern" : "Cause";
  const what = html("p", {}, html("b", {}, `${noun}: ${causeClass}. `), cause);
  return html("div", { class: "cause" }, what, where);
}

function drawDetail() {
  const { entry } = view;
  // A finding's evidence is of its own row, whichever of its span was chosen.
  const row = report.rows[entry?.tone === "finding" ? ownRow(entry) : view.row];
  byId("inspector").hidden = !entry && !row;
  if (byId("inspector").hidden) return;
  const subject = entry?.subject ?? (!entry?.hunks && row?.op && row.text);
  replace(
    byId("detail"),
    headingOf(entry, report.listsAll && entry ? undefined : row),
    subject && html("pre", { class: "subject" }, subject),
    html("p", { class: "lines" }, entry?.details),
    entry?.cause && causeOf(entry),
    entry?.hunks && html("div", { class: "hunks", tabindex: 0 }, inBatches(entry.hunks, hunkOf)),
    entry?.heatmap && portraitOf(entry),
    row && graphAround(view.row, entry),
    entry?.next && html("pre", { class: "quiet" }, entry.next),
  );
}
